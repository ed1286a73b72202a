"""Direct reward gradients: ask the face models how each image should change, and teach its steps that change.

GRPO learns one number from an image. The gradient of its faces' similarity says what to change, and on which tokens.
As in DRTune (Wu et al., arXiv:2405.00760), it goes straight to each trained step, and not back through the later ones.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from disco_core.faces import Faces
from training.config.schema import DirectConfig
from training.policies import Policy
from training.policies.adapter import Adapter
from training.policies.flow import mean_per_sample
from training.policies.rollout import Exploration, Rollout

from . import Scores
from .grpo import advantages

# Takes one image's pixels, its index, the faces of its whole group, and a generator.
ImageLoss = Callable[[Tensor, int, Sequence[Faces], np.random.Generator], Tensor]


class Example(NamedTuple):
    rollout: Rollout
    step: int
    gradient: Tensor  # of the faces' loss, with respect to the final latents
    advantage: Tensor  # in the reward terms that have no gradient
    has_reference: bool


@dataclass
class Direct:
    policy: Policy
    adapter: Adapter
    config: DirectConfig
    image_loss: ImageLoss

    def exploration(self, steps: int, rng: np.random.Generator) -> Exploration:
        """No step gets noise. One is kept from each equal stretch of the schedule."""
        stretches = np.array_split(np.arange(steps), min(self.config.steps, steps))
        return Exploration(range(0), 0.0, kept=[int(rng.choice(stretch)) for stretch in stretches])

    def examples(
        self, rollouts: Sequence[Rollout], scores: Scores, rng: np.random.Generator
    ) -> list[tuple[float, Example]]:
        finals, sizes = torch.cat([each.final for each in rollouts]), [len(each.final) for each in rollouts]
        gradients = torch.stack([self._gradient(final, at, scores.faces, rng) for at, final in enumerate(finals)])
        # An image with little to change gets a small push, but none can outweigh the others.
        lengths = _root_mean_square(gradients)
        gradients = gradients / lengths.clamp(min=lengths.median())
        credit = torch.from_numpy(advantages(scores.rewards - scores.face_rewards)).to(finals)[:, None, None, None]
        steps = {step: rng.random() < self.config.reference_share for step in rollouts[0].kept}
        return [
            (len(gradient) / len(finals) / len(steps), Example(rollout, step, gradient, advantage, has_reference))
            for rollout, gradient, advantage in zip(rollouts, gradients.split(sizes), credit.split(sizes), strict=True)
            for step, has_reference in steps.items()
        ]

    def losses(self, example: Example) -> dict[str, Tensor]:
        rollout, step, gradient, advantage, has_reference = example
        latents, sigma, reference = rollout.kept[step], rollout.sigmas[step], None
        if has_reference and self.config.kl_weight:
            with self.adapter.disabled():
                reference = self.policy.velocity(latents, sigma, rollout.condition)
        velocity = self.policy.velocity(latents, sigma, rollout.condition)
        push = gradient  # a velocity points from the image to noise, so this moves the image down the gradient
        if 2 * step < len(rollout.sigmas) - 1:  # the early steps settle the layout, and so the count
            onward = (latents - rollout.final) / sigma - velocity.detach()
            push = push + advantage * onward / _root_mean_square(onward)
        loss = mean_per_sample((velocity - (velocity.detach() + push)).square()) / 2
        if reference is None:
            return {"loss": loss}
        kl = mean_per_sample((velocity - reference).square())
        return {"loss": loss + self.config.kl_weight / self.config.reference_share * kl, "kl": kl}

    def passes(self, steps: int, group_size: int) -> tuple[float, float]:
        trained = min(self.config.steps, steps)
        return trained * self.config.reference_share * bool(self.config.kl_weight), trained

    def _gradient(self, final: Tensor, index: int, group: Sequence[Faces], rng: np.random.Generator) -> Tensor:
        """One image at a time, since a decoder keeps gigabytes for its backward pass."""
        if not group[index]:
            return torch.zeros_like(final)
        final = final.detach().requires_grad_()
        return torch.autograd.grad(self.image_loss(self.policy.pixels(final[None])[0], index, group, rng), final)[0]


def _root_mean_square(latents: Tensor) -> Tensor:
    return latents.square().mean(dim=(1, 2, 3), keepdim=True).sqrt() + 1e-12
