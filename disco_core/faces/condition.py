"""Whether a face is whole, damaged, covered or drawn, and how sharp it is.

To a recogniser, a damaged face is a new person. So a small network of our own looks at each aligned face. It reads
pixels and not embeddings, which makes it the same for every face pack. `python -m training.damage` remakes it.
"""

from collections.abc import Sequence
from functools import cache
from itertools import pairwise
from pathlib import Path

import numpy as np
import torch
from safetensors.torch import load_file
from torch import Tensor, nn
from torch.nn import functional as F

from .alignment import crops, template_placements
from .onnx.torch_network import convolve
from .packs import CROP_SIZE

WEIGHTS = Path(__file__).with_name("condition.safetensors")
CLASSES = ("whole", "damaged", "covered", "drawn")
FACE_WIDTH = 88  # of a face in an aligned crop
WIDTHS = (16, 96)  # in the image. The network sees no more in a face that is wider

_CHANNELS = (4, 24, 32, 32, 64, 64, 96, 96)
_FACES_AT_ONCE = {"cpu": 8, "cuda": 256}


class _Convolution(nn.Conv2d):
    def forward(self, maps: Tensor) -> Tensor:
        return super().forward(maps) if self.training else convolve(maps, self.weight, strides=self.stride, pads=(1, 1))


class ConditionNetwork(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        layers: list[nn.Module] = []
        for index, (inputs, outputs) in enumerate(pairwise(_CHANNELS)):
            stride = 1 + index % 2
            layers += [_Convolution(inputs, outputs, 3, stride, 1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True)]
        self.features = nn.Sequential(*layers)
        self.head = nn.Sequential(nn.Linear(2 * _CHANNELS[-1], 64), nn.ReLU(), nn.Linear(64, len(CLASSES)))

    def forward(self, faces: Tensor, widths: Tensor) -> Tensor:
        """Return logits for [n, 3, 56, 56] crops from 0 to 1. Their widths tell a small face from a smeared one."""
        std, mean = torch.std_mean(faces[..., 12:48, 12:44], dim=(1, 2, 3), keepdim=True)
        sizes = (widths.clamp(*WIDTHS) / 40).log()[:, None, None, None].expand_as(faces[:, :1])
        inputs = torch.cat([((faces - mean) / (std + 0.03)).clamp(-4, 4), sizes], dim=1)
        maps = self.features(inputs.contiguous(memory_format=torch.channels_last))
        return self.head(torch.cat([maps.mean(dim=(2, 3)), maps.amax(dim=(2, 3))], dim=1))


def measure_condition(pictures: Sequence[Tensor], landmarks: Sequence[np.ndarray]) -> np.ndarray:
    """Return, for all faces in order, a row of `Faces.condition` and then the sharpness. There is at least one."""
    placements = list(map(template_placements, landmarks))
    aligned = torch.cat([crops(*each, CROP_SIZE) for each in zip(pictures, placements, strict=True) if len(each[1])])
    step, every, rows = _FACES_AT_ONCE[aligned.device.type], np.concatenate(placements), []
    with torch.autocast(aligned.device.type, enabled=False):
        for start in range(0, len(aligned), step):
            faces, logits = _look_at(aligned[start : start + step], every[start : start + step])
            rows.append(torch.column_stack([logits.softmax(dim=1)[:, 1:], _sharpness(faces)]))
    return torch.cat(rows).cpu().numpy()


def damage_logits(aligned: Tensor, placements: np.ndarray) -> Tensor:
    """Return the log odds that each of these [n, 112, 112, 3] crops is damaged rather than whole, with gradients."""
    _, logits = _look_at(aligned, placements)
    return logits[:, CLASSES.index("damaged")] - logits[:, CLASSES.index("whole")]


def _look_at(aligned: Tensor, placements: np.ndarray) -> tuple[Tensor, Tensor]:
    faces = F.avg_pool2d(aligned.permute(0, 3, 1, 2) / 255, 2)
    return faces, _network(faces.device)(faces, torch.from_numpy(FACE_WIDTH * np.abs(placements[:, 0])).to(faces))


def _sharpness(faces: Tensor) -> Tensor:
    """The contrast of fine detail over that of coarse detail, which light and skin colour leave alone."""
    grey = faces[..., 14:50, 12:44].mean(dim=1, keepdim=True)
    fine, coarse = (_curvature(maps) for maps in (grey, F.avg_pool2d(grey, 4)))
    return fine / (coarse + 1e-4)


def _curvature(maps: Tensor) -> Tensor:
    return (F.avg_pool2d(maps, 3, stride=1) - maps[..., 1:-1, 1:-1]).abs().mean(dim=(1, 2, 3))


@cache
@torch.inference_mode(False)  # weights made in inference mode could pass no gradient
def _network(device: torch.device) -> ConditionNetwork:
    network = ConditionNetwork().requires_grad_(False).eval()
    network.load_state_dict(load_file(WEIGHTS))
    return network.to(device)
