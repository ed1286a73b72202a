"""`python -m training.curate.bank`: look into an identity bank, or take faces out of it."""

import sys
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import tyro
from tyro.conf import Positional

from disco_core.errors import DiscoError
from disco_core.faces.packs import DEFAULT_PACK
from training.common.cli import plain_errors


@dataclass(frozen=True)
class Show:
    """List the pictures whose faces the bank holds, with the newest first."""

    bank: Positional[Path]
    """The identity bank's own file."""
    thumbnails: Path | None = None
    """Also save each one's thumbnail in this folder, as ID.jpg."""

    def run(self) -> None:
        from disco_core.bank import holdings, store

        with store.transaction(self.bank, create=False) as database:
            found = holdings.listed(database)
        for each in found:
            print(f"{each}: {each.faces} faces")
            if self.thumbnails and each.thumbnail:
                self.thumbnails.mkdir(parents=True, exist_ok=True)
                (self.thumbnails / f"{each.id}.jpg").write_bytes(each.thumbnail)
        print(f"The bank holds {sum(each.faces for each in found):,} faces of {len(found):,} pictures.")


@dataclass(frozen=True)
class Match:
    """Say which earlier picture each face of a picture matches. Nothing is added."""

    bank: Positional[Path]
    """The identity bank's own file."""
    picture: Positional[Path]
    """The picture to look up."""
    face_pack: str = DEFAULT_PACK
    """The name or folder of the face pack that filled the bank."""

    def run(self) -> None:
        from disco_core.bank import Bank, holdings
        from disco_core.images import read_picture
        from training.config.schema import FaceConfig
        from training.scorers import FaceSpec

        if not self.bank.exists():
            raise DiscoError(f"There is no bank {self.bank}.")
        (faces,) = FaceSpec(FaceConfig(self.face_pack, "thorough")).load("auto").analyse([read_picture(self.picture)])
        lookup = Bank(self.bank).check(holdings.Held(b""), faces, "nothing")
        print(*lookup.findings or [f"None of its {len(faces)} faces is in the bank."], lookup.rates, sep="\n")


@dataclass(frozen=True)
class Forget:
    """Erase one picture's faces from the bank."""

    bank: Positional[Path]
    """The identity bank's own file."""
    id: Positional[str]
    """The picture's id, which `show` and `match` print first."""

    def run(self) -> None:
        from disco_core.bank import holdings

        print(f"Forgot {holdings.forget(self.bank, self.id)}.")


@dataclass(frozen=True)
class Erase:
    """Erase everything that the bank holds, for good."""

    bank: Positional[Path]
    """The identity bank's own file."""
    yes: bool = False
    """Do not ask first."""

    def run(self) -> None:
        from disco_core.bank import holdings, store

        with store.transaction(self.bank, create=False) as database:
            pictures, faces = holdings.totals(database)
        question = f"Erase {faces:,} faces of {pictures:,} pictures for good? Type yes: "
        if not self.yes and not (sys.stdin.isatty() and input(question).strip().lower() == "yes"):
            raise DiscoError("Nothing was erased. Answer yes, or pass --yes.")
        store.erase(self.bank)
        print(f"Erased {faces:,} faces.")


COMMANDS: dict[str, Any] = {"show": Show, "match": Match, "forget": Forget, "erase": Erase}


def main(arguments: Sequence[str]) -> None:
    tyro.extras.subcommand_cli_from_dict(COMMANDS, args=arguments, prog="python -m training.curate.bank").run()


if __name__ == "__main__":
    with plain_errors():
        main(sys.argv[1:])
