"""Sampling one image of a batch again, with the sampler, guider and conditioning that the user wired."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import comfy.model_management
import torch
from comfy.patcher_extension import WrappersMP, add_wrapper_with_key
from torch import Tensor

from ..disco_core.picking.distinct import Brush, Draft, pushed_away
from ..disco_core.verdict import Verdict
from .panel import preview
from .sampling import decode, noise_levels, sigmas_at

WRAPPER_KEY = "disco_distinct_people"
_FRESH_LEVEL = 0.9  # a sampling that starts from this much noise composes a scene of its own
_LEVEL_SLACK = 0.04  # within this, the user's own first sigma will do for a brush
_LEAST_PUSHED_LEVEL = 0.5  # below it, a model refines what is there, and a push would only sharpen it


@dataclass
class Call:
    """A call of ComfyUI's sampler, with the arguments that an OUTER_SAMPLE wrapper gets."""

    executor: Any
    noise: Tensor
    latent: Tensor
    sampler: Any
    sigmas: Tensor
    mask: Tensor | None = None
    callback: Callable[..., None] | None = None
    disable_pbar: bool = False
    seed: int | None = None
    latent_shapes: list[torch.Size] | None = None

    def __post_init__(self) -> None:
        self.guider = self.executor.class_obj
        self.conds = {name: [cond.copy() for cond in conds] for name, conds in self.guider.conds.items()}

    def run(self, noise: Tensor, latent: Tensor, sigmas: Tensor, mask: Tensor | None, seed: int | None) -> Tensor:
        arguments = noise, latent, self.sampler, sigmas, mask, self.callback, self.disable_pbar, seed
        return self.executor(*arguments, latent_shapes=[latent.shape])


@dataclass
class ItemPainter:
    """The `Painter` of one image of a call's batch."""

    call: Call
    index: int
    vae: Any
    judge: Callable[[Tensor], Verdict]

    @property
    def allowed(self) -> Tensor | None:
        mask = self.call.mask
        return None if mask is None else mask[self.index].flatten(end_dim=-3).amax(dim=0).cpu()

    @property
    def starts_afresh(self) -> bool:
        return self.call.mask is None and bool(self.call.noise.any()) and float(self._levels[0]) >= _FRESH_LEVEL

    def effort(self, brush: Brush | None) -> float:
        return (len(self._sigmas(brush)) - 1) / len(self._levels) if brush else 1

    def sample(self, seed: int) -> Tensor:
        return self._run(self.call.latent[self.index, None], self.call.sigmas, None, seed)

    def redraw(self, latent: Tensor, masks: Tensor, brush: Brush, seed: int) -> Tensor:
        guider = self.call.guider
        patcher, options = guider.model_patcher, guider.model_options
        old = patcher.model.process_latent_in(latent.to(patcher.load_device))

        def push(executor: Any, noisy: Tensor, sigma: Tensor, *arguments: Any, **settings: Any) -> Tensor:
            denoised = executor(noisy, sigma, *arguments, **settings)
            is_early = noise_levels(patcher, sigma.max()) > _LEAST_PUSHED_LEVEL
            return pushed_away(denoised, old, masks, brush.push) if is_early else denoised

        add_wrapper_with_key(WrappersMP.PREDICT_NOISE, WRAPPER_KEY, push, options, is_model_options=True)
        try:
            return self._run(latent, self._sigmas(brush), masks.amax(dim=0).to(old).expand_as(old).contiguous(), seed)
        finally:
            del options["transformer_options"]["wrappers"][WrappersMP.PREDICT_NOISE][WRAPPER_KEY]

    def look_at(self, latent: Tensor) -> Draft:
        (image,) = decode(self.vae, latent)
        return Draft(latent, self.judge(image), (image.shape[1], image.shape[0]), preview(image))

    @property
    def _levels(self) -> Tensor:
        return noise_levels(self.call.guider.model_patcher, self.call.sigmas[:-1])

    def _sigmas(self, brush: Brush) -> Tensor:
        """Return the tail of the user's schedule, since a distilled model knows no other sigmas.

        A second pass starts too low to change a face, so steps are put before it.
        """
        levels, first = self._levels, float(self._levels[0])
        if first >= brush.noise_level - _LEVEL_SLACK:
            return self.call.sigmas[int((levels - brush.noise_level).abs().argmin()) :]
        steps = min(max(round(len(levels) * (brush.noise_level - first) / first), 1), len(levels))
        lead = sigmas_at(self.call.guider.model_patcher, torch.linspace(brush.noise_level, first, steps + 1)[:-1])
        return torch.cat([lead.to(levels), self.call.sigmas])

    def _run(self, latent: Tensor, sigmas: Tensor, mask: Tensor | None, seed: int) -> Tensor:
        comfy.model_management.throw_exception_if_processing_interrupted()
        # Sampling consumes the guider's conditioning, so each run gets a copy.
        self.call.guider.conds = {name: list(map(self._own, conds)) for name, conds in self.call.conds.items()}
        noise = torch.randn(latent.shape, generator=torch.Generator().manual_seed(seed))
        return self.call.run(noise, latent, sigmas, mask, seed)

    def _own(self, cond: dict[str, Any]) -> dict[str, Any]:
        """Return this image's share of a conditioning, which may differ along the batch."""
        own = {name: self._share(value) for name, value in cond.items()}
        return own | ({"control": self._control(cond["control"])} if cond.get("control") else {})

    def _share(self, value: Any) -> Any:
        if isinstance(value, list):
            return list(map(self._share, value))
        is_batched = isinstance(value, Tensor) and value.ndim > 1 and len(value) > 1 and len(self.call.latent) > 1
        return value[self.index % len(value), None] if is_batched else value

    def _control(self, control: Any) -> Any:
        if control is None or len(self.call.latent) == 1:
            return control
        own = control.copy()
        own.cond_hint_original, own.extra_concat_orig = self._share([own.cond_hint_original, own.extra_concat_orig])
        return own.set_previous_controlnet(self._control(control.previous_controlnet))
