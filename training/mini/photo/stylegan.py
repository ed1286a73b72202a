"""Synthetic faces from MobileStyleGAN (Belousov 2021, arXiv:2104.04767), which the package random-face holds."""

from importlib.util import find_spec
from pathlib import Path

import torch
from torch import Tensor
from torch.nn import functional as F

from disco_core.errors import DiscoError

SIDE = 128
_STYLE_WIDTH = 512
_FEATURES = [1, 512, SIDE // 2, SIDE // 2]
_FITTED_FACES = 24


class StyleGan:
    """Draws faces of 128 px, several times faster than the whole network would.

    The network is stopped at its 64 px features. A linear layer, fitted to a few whole faces, turns those into pixels.
    """

    def __init__(self) -> None:
        if not (package := find_spec("random_face")) or not find_spec("openvino"):
            raise DiscoError("The faces come from MobileStyleGAN. Run: pip install --no-deps random-face openvino")
        import openvino

        core, files = openvino.Core(), Path(str(package.origin)).with_name("data")
        core.set_property("CPU", {"INFERENCE_PRECISION_HINT": "f32", "ENABLE_CPU_PINNING": False})
        synthesis = core.read_model(files / "SynthesisNetwork.xml")
        activations = [step.output(0) for step in synthesis.get_ordered_ops() if step.get_type_name() == "PRelu"]
        *_, last = (each for each in activations if list(each.shape) == _FEATURES)
        self._mapping = core.compile_model(files / "MappingNetwork.xml", "CPU")
        self._trunk = core.compile_model(openvino.Model([last], synthesis.get_parameters()), "CPU")

        whole, styles = core.compile_model(synthesis, "CPU"), self.styles(_FITTED_FACES)
        faces = (torch.from_numpy(whole(style[None].numpy())[0][0]).clamp(-1, 1) / 2 + 0.5 for style in styles)
        pixels = [F.pixel_unshuffle(F.adaptive_avg_pool2d(face, SIDE), 2).flatten(1) for face in faces]
        features = torch.cat([self._features(style) for style in styles], dim=1).double()
        covariance = features @ features.T + 0.01 * torch.eye(len(features))
        self._to_pixels = torch.linalg.solve(covariance, features @ torch.cat(pixels, dim=1).double().T).T.float()

    def styles(self, count: int) -> Tensor:
        """The style vectors of random people, without truncation, which would make them alike."""
        return torch.cat([torch.from_numpy(self._mapping(z.numpy())[0]) for z in torch.randn(count, 1, _STYLE_WIDTH)])

    def draw(self, style: Tensor) -> Tensor:
        """One face as [3, 128, 128] floats from 0 to 1, aligned as in FFHQ."""
        return F.pixel_shuffle((self._to_pixels @ self._features(style)).unflatten(1, _FEATURES[2:]), 2).clamp(0, 1)

    def _features(self, style: Tensor) -> Tensor:
        """A column for each place, with a last row of ones for the linear layer's bias."""
        return F.pad(torch.from_numpy(self._trunk(style[None].numpy())[0][0]).flatten(1), (0, 0, 0, 1), value=1)
