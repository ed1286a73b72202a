"""Wall time and peak memory of every node and command, on a small input and on ten times as much.

Nodes run in a real ComfyUI server, and each command in a process of its own. The face pack is the tests' real one,
and the other models are tiny stand-ins. It needs Linux, and the files that `make test` fetches.
"""

import re
import shutil
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import torch
import tyro
from PIL import Image
from report import print_json, print_table

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.assets import FACE_PACK
from support.comfy import Graph, Host
from support.comfy_workflows import stand_in_inputs
from support.critic import tiny_vlm
from support.faces import group_picture
from support.quality import build_hpsv2

from training.serve.client import RemoteScorer

SIZES = (4, 40)  # images, or the like
# {n} is the size. Each command may read what those above it wrote.
COMMANDS = {
    "run mini": "run mini --epochs 2 --sampling.groups {n} {short} --output run{n}",
    "run mini-narrative": "run mini-narrative --epochs 1 --adpo.prompts {n} {short} --output adpo{n}",
    "export": "export run{n} --output lora{n}.safetensors",
    "evaluate generate": "evaluate generate mini --pictures {n}00 --output images{n}",
    "evaluate score, cartoons": "evaluate score images{n} --output scores{n}",
    "evaluate score, photos": "evaluate score photos{n} --people 4 --face-pack {pack} --output photo-scores{n}",
    "curate, photos": "curate photos{n} --people 4 --face-pack {pack} --cache {n}.db --bank {n}.bank --output kept{n}",
    "bank show": "curate.bank show {n}.bank --thumbnails held{n}",
    "bank match": "curate.bank match {n}.bank photos{n}/1.png --face-pack {pack}",
    "bank erase": "curate.bank erase {n}.bank --yes",
    "evaluate compare": "evaluate compare scores{n} scores{n} --names a b --output comparison{n}",
    "prompts train": "prompts train --seed {n} --output prompts{n}.jsonl",
    "prompts narrative": "prompts narrative --references people --count {n}00 --output story{n}.jsonl",
    "critic label": "critic label mini-narrative --prompts cast/{n}.jsonl --judge.model mini --output labels{n}",
    "critic train": "critic train labels{n}/train.jsonl --base vlm --size 56 --precision float32 --face-pack none "
    "--output critic{n}",
    "critic test": "critic test labels{n}/test.jsonl --critic critic{n} --face-pack none --quality none",
}
SHORT = "--evaluation.validation-pictures 24 --evaluation.test-pictures 24"
# A child's peak memory starts at its parent's, so a small process stands between us and the command.
METER = """import resource, subprocess, sys
subprocess.check_call(sys.argv[1:], stdout=subprocess.DEVNULL)
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"""


@dataclass(frozen=True)
class Settings:
    seed: int = 0
    """The seed of the images."""


def main(settings: Settings) -> None:
    rows: dict[str, dict[str, Any]] = {}
    with tempfile.TemporaryDirectory(prefix="disco-width-") as scratch:
        for count in SIZES:
            images, folder = photos(count, settings.seed), Path(scratch)
            times = [*time_nodes(images, folder), *time_commands(images, folder), time_server(images, folder)]
            for name, seconds, megabytes in times:
                rows.setdefault(name, {"name": name}).update({f"seconds_{count}": seconds, f"MB_{count}": megabytes})
    print_table(list(rows.values()))
    print_json({"seed": settings.seed, "rows": list(rows.values())})


def photos(count: int, seed: int) -> torch.Tensor:
    """Return images of 1024 px with four real faces, and a clone in every other. Grain makes them hard to compress."""
    rng = np.random.default_rng([seed, count])
    groups = [rng.permutation(16)[[0, 1, 2, 3 * (index % 2)]] for index in range(count)]
    grain = torch.from_numpy(rng.integers(0, 6, (1024, 1024, 3), np.uint8))
    return torch.stack([group_picture(people, 1024, 1024).clamp_(max=249) + grain for people in groups])


def time_nodes(images: torch.Tensor, folder: Path) -> Iterator[tuple[str, float, int]]:
    """Time each node while its inputs are cached. Its memory is what it adds to the server's."""
    with closing(Host(folder / "comfy")) as host:
        host.wait_until_ready()
        graph, stand_ins = Graph(), stand_in_inputs(host)
        wires = _wires(host, graph, images / 255, stand_ins)
        for wire in wires.values():
            graph.add("StandInDiscard", value=wire)
        process = Path("/proc", str(host.process.pid))
        for name in (name for name in host.json("/object_info") if name.startswith("DisCo")):
            sockets = host.schema(name)["input"]
            sockets = sockets["required"] | {
                key: kind for key, kind in sockets.get("optional", {}).items() if key in ("image", "face_model")
            }
            inputs = {key: wires[kind] for key, (kind, *_) in sockets.items() if str(kind) in wires}
            inputs |= {"references": wires["one image"]} if name == "DisCoCriticScore" else {}
            inputs |= {"people": 4, "prompt": "Four friends", **stand_ins.get(name, {})}
            host.run(graph)
            timed = Graph(graph)
            node = timed.add(name, **inputs, run=uuid.uuid4().hex)  # an unknown input keeps it out of the cache
            if name == "DisCoDistinctPeople":  # which does its work within a sampler
                inputs = {"positive": wires["CONDITIONING"], "negative": wires["CONDITIONING"], "steps": 2}
                node = timed.add("KSampler", model=node.out(), latent_image=wires["LATENT"], **inputs)
            timed.add("StandInDiscard", value=node.out())
            (process / "clear_refs").write_text("5")  # which resets the peak
            before, start = _peak_megabytes(process), time.perf_counter()
            host.run(timed)
            yield name.removeprefix("DisCo"), time.perf_counter() - start, _peak_megabytes(process) - before


def _wires(host: Host, graph: Graph, images: torch.Tensor, stand_ins: dict[str, Any]) -> dict[str, Any]:
    """Return a wire for each type of socket."""

    def loaded(kind: str, **settings: str) -> Any:
        return graph.add(kind, **stand_ins.get(kind, {}), **settings).out()

    batch, one, clip = host.send(graph, images), host.send(graph, images[:1]), loaded("StandInClip")
    face_model = loaded("DisCoFaceModelLoader")
    return {
        "IMAGE": batch,
        "one image": one,
        "DISCO_FACE_MODEL": face_model,
        "DISCO_FACES": graph.add("DisCoDetectFaces", face_model=face_model, image=batch).out(),
        "DISCO_QUALITY_MODEL": loaded("DisCoQualityModelLoader"),
        "DISCO_CRITIC": loaded("DisCoCriticLoader"),
        "MODEL": loaded("UNETLoader", weight_dtype="default"),
        "CLIP": clip,
        "VAE": graph.add("StandInFixedPictureVae", vae=loaded("StandInVae"), image=one).out(),
        "CONDITIONING": graph.add("CLIPTextEncode", clip=clip, text="Four friends").out(),
        "LATENT": graph.add("EmptySD3LatentImage", width=512, height=512, batch_size=len(images)).out(),
    }


def _peak_megabytes(process: Path) -> int:
    return int(re.findall(r"VmHWM:\s*(\d+)", (process / "status").read_text())[0]) // 1024


def time_commands(images: torch.Tensor, folder: Path) -> Iterator[tuple[str, float, int]]:
    """Time each command from the start of its process to the end, imports included."""
    (folder / f"photos{len(images)}").mkdir()
    for index, image in enumerate(images):
        Image.fromarray(image.numpy()).save(folder / f"photos{len(images)}" / f"{index}.png", compress_level=1)
    if not (folder / "cast").exists():
        _run("mini.cast cast", folder)
        for kind, cast in [("man", "train"), ("woman", "test")]:  # each leaves out one cast
            shutil.copytree(folder / "cast", folder / "people" / kind, ignore=shutil.ignore_patterns(f"{cast}*"))
        tiny_vlm(folder / "vlm")
    scenes = (folder / "cast" / "train.jsonl").read_bytes().splitlines(keepends=True)
    (folder / "cast" / f"{len(images)}.jsonl").write_bytes(b"".join(scenes[: len(images)]))
    for name, command in COMMANDS.items():
        yield name, *_run(command.format(n=len(images), short=SHORT, pack=FACE_PACK), folder)


def time_server(images: torch.Tensor, folder: Path) -> tuple[str, float, int]:
    """Time a reward server from the start of its process until a client has every score."""
    options = ["--model", "hpsv2.1", "--folder", str(build_hpsv2(folder / "hps")), "--port", "0"]
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, "-m", "training.serve", *options], stdout=subprocess.PIPE) as server:
        try:
            url = next(iter(server.stdout or [])).decode().split()[-1]
            RemoteScorer([url], "hpsv2.1")(list(images), ["Four friends"] * len(images))
            return "serve", time.perf_counter() - start, _peak_megabytes(Path("/proc", str(server.pid)))
        finally:
            server.terminate()


def _run(command: str, folder: Path) -> tuple[float, int]:
    words = [sys.executable, "-c", METER, sys.executable, "-m", *f"training.{command}".split()]
    start = time.perf_counter()
    kilobytes = int(subprocess.check_output(words, cwd=folder))
    return time.perf_counter() - start, kilobytes // 1024


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
