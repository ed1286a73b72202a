"""`python -m training.damage` remakes the weights of the network that tells a damaged face."""

from dataclasses import dataclass
from pathlib import Path

import tyro

from training.common.cli import plain_errors


@dataclass(frozen=True)
class Settings:
    """Teach a small network to tell whole faces from damaged, covered and drawn ones. It needs a GPU to be quick."""

    output: Path | None = None
    """The file to write. By default, the weights that ship with the package are replaced."""
    rounds: int = 900
    """The number of rounds, each of about 4,000 freshly edited faces."""
    seed: int = 0
    """The seed of the weights and of the edits."""
    vae: Path | None = None
    """The folder of TAEF2's two files. By default, they are downloaded."""
    face_pack: str = "buffalo_sc"
    """The face pack whose detector finds the faces in mini-photo's images."""


if __name__ == "__main__":
    with plain_errors():
        settings = tyro.cli(Settings)
        from .train import remake

        remake(**vars(settings))
