"""Start a throwaway ComfyUI that has the photoreal miniature, to try the nodes on a CPU with no image model."""

import shutil
import signal
import sys
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import tyro

from training.common.cli import plain_errors
from training.policies.taef2 import find_taef2

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.comfy import shared_host
from support.comfy_faces import install_default_pack
from support.comfy_user import PLAIN_WORKFLOW
from support.photo import install_miniature


@dataclass(frozen=True)
class Options:
    vae: Path | None = None
    """The folder of TAEF2's two files. By default, they are downloaded."""


def main(options: Options) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that `kill` cleans up too
    _, decoder = find_taef2("encoder", options.vae), find_taef2("decoder", options.vae)
    install_default_pack(host := shared_host())
    install_miniature(host, decoder.parent.absolute())
    (saved := host.base / "user" / "default" / "workflows").mkdir(parents=True, exist_ok=True)
    shutil.copy(PLAIN_WORKFLOW, saved / "Three people.json")
    print(
        f"Open {host.url}, close the Templates window, press W, choose Three people, and press W again.",
        'The tiny model knows only the prompts "2 people" to "5 people", in digits.',
        "Its buffalo_l is a small face pack under that name. Ctrl-C stops the server and deletes its files.",
        sep="\n",
        flush=True,
    )
    with suppress(KeyboardInterrupt):
        host.process.wait()


if __name__ == "__main__":
    with plain_errors():
        main(tyro.cli(Options, description=__doc__))
