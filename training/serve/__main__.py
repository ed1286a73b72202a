"""python -m training.serve"""

import logging
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

import tyro

from disco_core.aspects import ASPECTS
from disco_core.critic import load_critic
from disco_core.errors import DiscoError
from disco_core.quality import QualityName, load_quality, weights_id
from training.common.cli import plain_errors
from training.common.custom import function_name, load_custom

if TYPE_CHECKING:
    from aiohttp.web import Application


@dataclass(frozen=True)
class Serve:
    """Score images for training runs with a quality model, a critic or your own reward, on a GPU of its own."""

    model: QualityName | None = None
    """The quality model: hpsv3, unless there is a critic."""
    folder: Path | None = None
    """Where its files are, or should be downloaded to. The default is in the Hugging Face cache."""
    critic: Path | None = None
    """A trained critic's folder, to serve in place of a quality model."""
    reward: str | None = None
    """A reward of your own, as FILE.py:NAME or module:NAME, to serve under that NAME. Its code is executed."""
    host: str = "127.0.0.1"
    """The address to listen on. Any but loopback needs a token in DISCO_REWARD_TOKEN."""
    port: int = 8765
    """0 picks a free port."""
    device: str = "auto"
    """A torch device, such as cuda:7."""
    quantised: bool = False
    """Keep HPSv3's decoder in 8 bits, for a GPU of 12 GB. Scores move slightly."""

    def __post_init__(self) -> None:
        if sum(map(bool, (self.critic, self.reward, self.model or self.folder or self.quantised))) > 1:
            raise DiscoError("A server runs one model, so give --critic, --reward or a quality model's options.")


def serve(options: Serve) -> None:
    from aiohttp import web

    from .server import RUN_OPTIONS, listen

    with listen(options.host, options.port) as listener:
        app, model = _load(options)
        host, port = listener.getsockname()[:2]
        url = f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"
        print(f"Serving {model} at {url}", flush=True)
        web.run_app(app, sock=listener, print=None, **RUN_OPTIONS)


def _load(options: Serve) -> tuple["Application", str]:
    from .server import create_app, create_critic_app, create_custom_app

    if options.reward:
        custom = load_custom(function_name(options.reward), options.reward)
        return create_custom_app(custom), custom.name
    if options.critic:
        critic = load_critic(options.critic, options.device)
        for aspect in ASPECTS:  # one that lacks an aspect would fail every request
            critic.check(aspect, [])
        return create_critic_app(critic), f"{critic.id} on {next(critic.parameters()).device}"
    scorer = load_quality(options.model or "hpsv3", options.folder, options.device, options.quantised)
    weights = weights_id(scorer.name, options.folder, options.quantised)
    return create_app(scorer, weights=weights), f"{scorer.name} on {scorer.weights_device()}"


if __name__ == "__main__":
    logging.basicConfig(format="%(asctime)s %(message)s")
    logging.getLogger("disco_core").setLevel(logging.INFO)
    with plain_errors():
        serve(tyro.cli(Serve, prog="python -m training.serve"))
