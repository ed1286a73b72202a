"""Pairs of photoreal scenes, in which the better one keeps its characters. Every pair has people of its own.

Only the faces tell the answer. Each is drawn anew for each image, with its own place, size, tilt, light and clothes,
and the two scenes of a pair share nothing but their characters.
"""

import random

import torch
from critic_pairs import Pair
from PIL import Image, ImageDraw, ImageFilter
from torch import Tensor

from training.mini.photo.stylegan import StyleGan

SIZE = 256
VARIATION = 0.3  # how much of a stranger's style is mixed into each drawing of a person
CRITIQUES = {"stranger": "Another face.", "twins": "Twins.", "blend": "Blended faces."}


class Studio:
    def __init__(self) -> None:
        torch.manual_seed(0)
        self.gan = StyleGan()
        self.mean = self.gan.styles(2000).mean(dim=0)

    def pair(self, fault: str, chance: random.Random) -> Pair:
        """A stranger takes one of one or two characters' places. Twins and blends are of two characters."""
        torch.manual_seed(chance.getrandbits(63))
        first, second, stranger = self.gan.styles(3) - self.mean
        cast = [first] if fault == "stranger" and chance.random() < 0.5 else [first, second]
        blend = (first + second) / 2**0.5  # as far from the average face as anyone, or that would give it away
        wrong = {"stranger": [stranger, *cast[1:]], "twins": [first, first], "blend": [blend, blend]}[fault]
        references = tuple(self._scene([person], SIZE // 2, chance) for person in chance.sample(cast, len(cast)))
        scenes = self._scene(cast, SIZE, chance), self._scene(wrong, SIZE, chance)
        return Pair(len(cast), scenes, ("Same faces.", CRITIQUES[fault]), references)

    def _scene(self, people: list[Tensor], size: int, chance: random.Random) -> Image.Image:
        wall = Image.frombytes("RGB", (3, 3), bytes(chance.randrange(60, 200) for _ in range(27)))
        picture, share = wall.resize((size, size), Image.Resampling.BICUBIC), size // len(people)
        for place, person in enumerate(chance.sample(people, len(people))):
            side = chance.randint(96, 128)
            x = place * share + chance.randint(side * 2 // 5, share - side * 2 // 5)
            y = chance.randint(side // 2, max(size - side * 3 // 4, side // 2))
            shoulders = (x - side // 2, y + side // 3, x + side // 2, y + 2 * size)
            ImageDraw.Draw(picture).rounded_rectangle(shoulders, side // 3, tuple(chance.randbytes(3)))
            head = (
                self._head(person, chance)
                .resize((side, side))
                .rotate(chance.uniform(-12, 12), Image.Resampling.BICUBIC)
            )
            picture.paste(head, (x - side // 2, y - side // 2), head)
        return picture

    def _head(self, person: Tensor, chance: random.Random) -> Image.Image:
        style = (1 - VARIATION**2) ** 0.5 * person + VARIATION * (self.gan.styles(1)[0] - self.mean)
        light = torch.empty(3).uniform_(0.92, 1.08) * chance.uniform(0.7, 1.15)
        pixels = (self.gan.draw(self.mean + 0.8 * style).permute(1, 2, 0) * light).clamp(0, 1)
        head = Image.fromarray((255 * (pixels.flip(1) if chance.random() < 0.5 else pixels)).byte().numpy())
        oval = Image.new("L", head.size)
        ImageDraw.Draw(oval).ellipse((24, 8, 104, 122), 255)  # which leaves out StyleGAN's own background
        head.putalpha(oval.filter(ImageFilter.GaussianBlur(2)))
        return head
