"""The size of an image: `512` for a square, or `768x512` for its width and height."""

import re
from typing import Annotated

from pydantic import BeforeValidator

LONGEST_SIDE = 8192


def parse_size(size: object) -> int | str:
    """Return a size in its one spelling, so that `512x512` resumes a run of `512`."""
    found = re.fullmatch(r"([0-9]{1,9})(?:\s*[xX×]\s*([0-9]{1,9}))?", str(size).strip())
    sides = [int(side) for side in found.groups(found[1])] if found else [0]
    if not all(1 <= side <= LONGEST_SIDE for side in sides):
        raise ValueError(f"a size is a side or WIDTHxHEIGHT, such as 512 or 768x512, from 1 to {LONGEST_SIDE:,} px")
    return sides[0] if sides[0] == sides[1] else f"{sides[0]}x{sides[1]}"


Size = Annotated[int | str, BeforeValidator(parse_size)]


def width_and_height(size: Size) -> tuple[int, int]:
    width, _, height = str(size).partition("x")
    return int(width), int(height or width)
