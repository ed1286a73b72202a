"""Pairs of cartoon images whose better half is known by construction. Every pair has people of its own.

Each critique opens with what was seen, so that its first token teaches the state which the head reads first.
"""

import io
import random
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import torch
from PIL import Image, ImageFilter

from disco_core.aspects import Aspect
from training.common.labels import Label, write_labels
from training.mini.portraits import SIDE, draw
from training.mini.world import GRID, IDENTITY, PLACES, PRESENCE

SIZE = 128
CELL = SIZE // 2
COUNTS = ("", "one person", "two people", "three people", "four people")


class Pair(NamedTuple):
    """The better image and its critique come first."""

    people: int
    pictures: tuple[Image.Image, Image.Image]
    critiques: tuple[str, str]
    references: tuple[Image.Image, ...] = ()


def strangers(count: int, chance: random.Random) -> list[Image.Image]:
    identities = torch.randn(PLACES, IDENTITY, generator=torch.Generator().manual_seed(chance.getrandbits(63)))
    sheet = draw(torch.cat([torch.ones(PLACES, PRESENCE), identities], dim=1).view(1, GRID, GRID, -1))[0]
    portraits = sheet.view(GRID, SIDE, GRID, SIDE, 3).transpose(1, 2).flatten(0, 1)
    return [Image.fromarray(portrait.numpy()) for portrait in portraits[:count]]


def group(people: list[Image.Image], chance: random.Random) -> Image.Image:
    picture = Image.new("RGB", (SIZE, SIZE), people[0].getpixel((0, 0)))
    for person, place in zip(people, chance.sample(range(4), len(people)), strict=True):
        picture.paste(person.resize((CELL, CELL)), (place % 2 * CELL, place // 2 * CELL))
    return picture


def wrong_count(chance: random.Random) -> Pair:
    """Either count is as likely to be the right one, so the image alone tells nothing."""
    asked, shown = chance.sample(range(1, len(COUNTS)), 2)
    people = strangers(max(asked, shown), chance)
    critiques = (f"{COUNTS[asked]}, as asked.".capitalize(), f"{COUNTS[shown]}, not as asked.".capitalize())
    return Pair(asked, (group(people[:asked], chance), group(people[:shown], chance)), critiques)


def degraded(chance: random.Random) -> Pair:
    people = chance.randrange(1, len(COUNTS))
    clean = group(strangers(people, chance), chance)
    flaw, strength = chance.choice(["blurred", "grainy", "blocky"]), chance.random()
    if flaw == "blurred":
        spoilt = clean.filter(ImageFilter.GaussianBlur(0.8 + 1.7 * strength))
    elif flaw == "grainy":
        grain = Image.frombytes("RGB", clean.size, chance.randbytes(3 * SIZE**2))
        spoilt = Image.blend(clean, grain, 0.05 + 0.2 * strength)
    else:
        clean.save(file := io.BytesIO(), "JPEG", quality=round(30 - 25 * strength))
        spoilt = Image.open(file)
    return Pair(people, (clean, spoilt), ("Clean.", f"{flaw.capitalize()}."))


class Kind(NamedTuple):
    aspect: Aspect
    make: Callable[[random.Random], Pair]
    pairs: int


def write_pairs(folder: Path, kinds: dict[str, Kind], seed: str) -> Path:
    """The labels file. Another seed gives other people."""
    folder.mkdir(parents=True, exist_ok=True)
    labels = []
    for name, (aspect, make, count) in kinds.items():
        for number in range(count):
            chance = random.Random(f"{seed} {name} {number}")
            pair = make(chance)
            paths = []
            for index, picture in enumerate((*pair.pictures, *pair.references)):
                paths.append(folder / f"{name}-{number}-{index}.png")
                picture.save(paths[-1], compress_level=1)
            first, second = chance.sample(range(2), 2)
            labels.append(
                Label(
                    aspect=aspect,
                    prompt=COUNTS[pair.people],
                    people=pair.people,
                    references=tuple(paths[2:]),
                    pictures=(paths[first], paths[second]),
                    critiques=(pair.critiques[first], pair.critiques[second]),
                    scores=(5.0 - 3 * first, 5.0 - 3 * second),
                    preferred=first,
                    source="construction",
                    labeller=name,
                )
            )
    write_labels(folder / "labels.jsonl", labels)
    return folder / "labels.jsonl"
