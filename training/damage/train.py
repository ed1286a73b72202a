"""Training the network on faces that are edited afresh for each round."""

import random
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import save_file
from torch import Tensor
from torch.nn import functional as F
from tqdm import trange

from disco_core.devices import choose_device
from disco_core.faces.condition import CLASSES, WEIGHTS, WIDTHS, ConditionNetwork
from disco_core.files import atomic
from training.policies.taef2 import read_taef2

from . import harm, harmless
from .brushes import sometimes
from .portraits import Portraits, miniature_portraits, synthetic_portraits, thumbnail_portraits

SYNTHETIC_FACES = 3000
PEAK_RATE = 4e-3
_BATCH, _BATCHES_IN_A_ROUND = 256, 16
_THUMBNAIL_SHARE = 0.4  # of whole faces
_MINIATURE_PARTS = 2
_UPSCALING = 2  # a face may be this much wider in its image than its detail warrants, and still be whole


@dataclass
class Examples:
    synthetic: Portraits
    thumbnails: Portraits
    miniature: Portraits
    vae: harm.Autoencoder

    def draw(self, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return the network's two inputs and the classes, for about this many faces in a random order."""
        part = count // 36
        recipes = [
            ("whole", self._whole(14 * part), lambda faces: sometimes(faces, 0.2, self.vae.round_trip)),
            ("damaged", self._whole(13 * part), lambda faces: harm.damaged(faces, self.vae)),
            *(
                (kind, _drawn_from(self.miniature, kind, _MINIATURE_PARTS * part), _unchanged)
                for kind in ("whole", "damaged")
            ),
            ("covered", self._whole(2 * part), harm.covered),
            ("covered", _drawn_from(self.thumbnails, "covered", part // 2), _unchanged),
            ("drawn", self._whole(part), harm.drawn),
            ("drawn", _drawn_from(self.thumbnails, "drawn", 3 * part // 2), _unchanged),
        ]
        faces = harmless.lit(torch.cat([edit(pixels) for _, (pixels, _), edit in recipes]))
        classes = torch.cat([torch.full([len(own)], CLASSES.index(kind)) for kind, (_, own), _ in recipes])
        limits = torch.cat([own for _, (_, own), _ in recipes]) * _UPSCALING
        least, most = WIDTHS
        wanted = (least * (1.6 * most / least) ** torch.rand(len(faces))).minimum(limits).clamp(least, most)
        widths, order = wanted.sort()
        groups = zip(faces[order].chunk(16), widths.chunk(16), strict=True)
        inputs = torch.cat([harmless.photographed(group, round(own.median().item())) for group, own in groups])
        shuffled = torch.randperm(len(faces))
        return inputs[shuffled], widths[shuffled], classes[order][shuffled]

    def _whole(self, count: int) -> tuple[Tensor, Tensor]:
        thumbnails = round(_THUMBNAIL_SHARE * count)
        parts = (
            _drawn_from(self.thumbnails, "whole", thumbnails),
            _drawn_from(self.synthetic, "whole", count - thumbnails),
        )
        faces, widths = map(torch.cat, zip(*parts, strict=True))
        order = torch.randperm(count)
        return torch.cat([faces[:thumbnails], harmless.styled(faces[thumbnails:])])[order], widths[order]


def _unchanged(faces: Tensor) -> Tensor:
    return faces


def _drawn_from(portraits: Portraits, kind: str, count: int) -> tuple[Tensor, Tensor]:
    chosen = (portraits.classes == CLASSES.index(kind)).float().multinomial(count, replacement=True)
    return harmless.posed(portraits.pixels[chosen] / 255), portraits.widths[chosen]


def train(examples: Examples, rounds: int) -> ConditionNetwork:
    network = ConditionNetwork()
    optimizer = torch.optim.AdamW(network.parameters(), weight_decay=0.05, fused=True)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, PEAK_RATE, rounds * _BATCHES_IN_A_ROUND, pct_start=0.1)
    for _ in trange(rounds, desc="Training", disable=None):
        with torch.no_grad():
            drawn = examples.draw(_BATCH * _BATCHES_IN_A_ROUND)
        for faces, widths, classes in zip(*(each.chunk(_BATCHES_IN_A_ROUND) for each in drawn), strict=True):
            F.cross_entropy(network(faces, widths), classes, label_smoothing=0.02).backward()
            optimizer.step()
            optimizer.zero_grad()
            schedule.step()
    return network.eval()


def remake(output: Path | None, rounds: int, seed: int, vae: Path | None, face_pack: str) -> None:
    torch.manual_seed(seed)
    random.seed(seed)
    device = choose_device("auto")
    autoencoder = harm.Autoencoder(read_taef2("encoder", vae, device), read_taef2("decoder", vae, device))
    synthetic, thumbnails, miniature = (
        Portraits(*(part.to(device) for part in each))
        for each in (
            synthetic_portraits(SYNTHETIC_FACES),
            thumbnail_portraits(),
            miniature_portraits(vae, face_pack),
        )
    )
    with device:
        network = train(Examples(synthetic, thumbnails, miniature, autoencoder), rounds)
    with atomic(output or WEIGHTS) as partial:
        save_file({name: weight.cpu().contiguous() for name, weight in network.half().state_dict().items()}, partial)
