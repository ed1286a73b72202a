"""GPU-seconds per trained image: the trainer against a plain loop, on a FLUX with random weights."""

import shlex
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import torch
from gpu_models import random_policy
from torch import Tensor

from disco_core.faces import Faces
from training.common.ranks import Ranks
from training.config.parsing import parse
from training.config.schema import Config
from training.memory.tracing import trace
from training.objectives.direct import Direct
from training.objectives.grpo import advantages
from training.policies import Policy
from training.policies.adapter import Adapter
from training.policies.flow import sde_step
from training.policies.rollout import Exploration, Rollout, roll_out
from training.prompts import Prompt
from training.session.model import compile_blocks
from training.tasks import make_task
from training.tasks.disco import FreshGroups, GroupScorer
from training.trainer.averager import MetricAverager
from training.trainer.curriculum import Curriculum
from training.trainer.groups import Sampler
from training.trainer.learner import Learner
from training.trainer.loop import Trainer

PROMPT = Prompt("Four people", 4)
ONE_FACE = Faces(np.array([[0, 0, 32, 32]]), np.ones(1), np.zeros((1, 5, 2)), np.ones((1, 1)), "none", "none")


class Brightness:
    """A reward that costs nothing, so that both sides are timed on the model alone."""

    name, reward_scale = "brightness", 1.0

    def __call__(self, images: Any, prompts: Sequence[str]) -> np.ndarray:
        return images.float().mean(dim=(1, 2, 3)).cpu().numpy()


@dataclass
class Bench:
    device: torch.device
    tiny: bool

    def __post_init__(self) -> None:
        config = self.config("paper")
        self.policy = random_policy(config.model, self.device, self.tiny)
        self.policy.place(config.model, self.device)
        self.adapter = Adapter(self.policy.transformer, self.policy.lora_targets, config.lora)
        # Unlike a fresh LoRA, this one differs from the reference, and every factor has a gradient.
        self.weights = 1e-2 * torch.randn(self.adapter.size, generator=torch.Generator().manual_seed(0))
        self.pass_flops = trace(self.policy, config.sampling.size, PROMPT).pass_flops

    def config(self, recipe: str) -> Config:
        """The preset, with an epoch of one micro-batch."""
        small = "--sampling.size 32 --model.text-tokens 8 --lora.rank 4" if self.tiny else ""
        one_batch = "--sampling.groups 1 --optimizer.updates 1 --sampling.group-size 3"
        return parse(shlex.split(f"flux-dev --recipe {recipe} {one_batch} {small} --trackers"))

    def trainer(self, recipe: str) -> Trainer:
        return bright_trainer(self.config(recipe), self.policy, self.adapter, self.weights, PROMPT)

    def rows(self, compiled: bool) -> Iterator[dict[str, Any]]:
        with self.plain_adapter():
            yield self.timed(
                "plain loop", 53, partial(self.plain_epoch, torch.optim.AdamW(self.adapter.parameters, 1e-4))
            )
        yield self.ours("paper")
        yield self.ours("fast")
        self.policy.transformer.enable_gradient_checkpointing()
        yield self.ours("paper", ", checkpointed")
        yield self.ours("fast", ", checkpointed")
        self.policy.transformer.disable_gradient_checkpointing()
        if compiled:
            compile_blocks(self.policy)
            yield self.ours("paper", ", compiled")
            yield self.ours("fast", ", compiled")

    def ours(self, recipe: str, variant: str = "") -> dict[str, Any]:
        trainer = self.trainer(recipe)
        checkpointing = self.policy.transformer.is_gradient_checkpointing
        config = replace(trainer.config, model=replace(trainer.config.model, gradient_checkpointing=checkpointing))
        passes = make_task(config).workload(config, self.policy, self.adapter).passes_per_image
        return self.timed(recipe + variant, passes, lambda: trainer.train_epoch(0).get("ratio_error"))

    def timed(self, name: str, passes: float, epoch: Callable[[], float | None]) -> dict[str, Any]:
        """The second of two epochs. Each returns how far its ratio was from 1, if it has one."""
        on_gpu = self.device.type == "cuda"
        epoch()
        if on_gpu:
            torch.cuda.synchronize()
            torch.cuda.reset_peak_memory_stats()
        start = time.perf_counter()
        ratio_error = epoch()  # reading it waits for the GPU
        seconds = (time.perf_counter() - start) / self.config("paper").sampling.group_size
        return {
            "loop": name,
            "passes": passes,
            "seconds_per_picture": seconds,
            "tflops": passes * self.pass_flops / seconds / 1e12,
            "ratio_error": None if ratio_error is None else f"{ratio_error:.0e}",
            "peak_gb": torch.cuda.max_memory_allocated() / 1e9 if on_gpu else None,
        }

    @contextmanager
    def plain_adapter(self) -> Iterator[None]:
        """As PEFT sets it up by default: float32 factors on the bfloat16 base."""
        for parameter, value in zip(self.adapter.parameters, self.adapter.split(self.weights), strict=True):
            parameter.data = value.to(self.device, copy=True)
        yield
        for parameter in self.adapter.parameters:
            parameter.grad, parameter.data = None, parameter.data.bfloat16()

    def plain_epoch(self, optimizer: torch.optim.Optimizer) -> float:
        """Flow-GRPO as it is usually written: eager, under autocast, with 14 + 13 × 3 passes per image."""
        config = self.config("paper")
        sampling = config.sampling
        generators = [torch.Generator().manual_seed(seed) for seed in range(sampling.group_size)]
        exploration = Exploration(range(sampling.steps - 1), config.grpo.noise)
        with torch.autocast(self.device.type, torch.bfloat16):
            condition = self.policy.encode([PROMPT])
            rollout = roll_out(self.policy, condition, generators, sampling.size, sampling.steps, exploration)
        ratio_error = self.plain_backward(rollout, Brightness()(self.policy.decode(rollout.final), []))
        torch.nn.utils.clip_grad_norm_(self.adapter.parameters, 1.0)
        optimizer.step()
        optimizer.zero_grad()
        return ratio_error.item()

    def plain_backward(self, rollout: Rollout, rewards: np.ndarray, clip: float = 1e-4) -> Tensor:
        advantage, sigmas = torch.from_numpy(advantages(rewards)).to(rollout.final), rollout.sigmas
        for step, start, next_latents, log_prob in rollout.sde_steps:
            with torch.autocast(self.device.type, torch.bfloat16), self.adapter.disabled():
                reference = self.policy.velocity(start, sigmas[step], rollout.condition)
            with torch.autocast(self.device.type, torch.bfloat16):
                velocity = self.policy.velocity(start, sigmas[step], rollout.condition)
            new, old = (sde_step(start, value, sigmas, step, noise=0.9) for value in (velocity, reference))
            ratio = (new.log_prob(next_latents) - log_prob).exp()
            loss = torch.maximum(-advantage * ratio, -advantage * ratio.clamp(1 - clip, 1 + clip)) + 0.01 * new.kl(old)
            (loss.mean() / len(rollout.sde_steps)).backward()
        return (ratio - 1).abs().mean()

    def gradient_cosine(self) -> float:
        """Between the two loops' gradients on one rollout. They round differently, so the plain one is unclipped."""
        trainer = self.trainer("paper")
        group = trainer.source.groups(0, [0])[0]
        trainer.accumulate([group], 1, MetricAverager(trainer.ranks))
        with self.plain_adapter():
            self.plain_backward(group.rollouts[0], group.scores.result().rewards, clip=1)
            theirs = torch.cat(
                [torch.zeros_like(p).flatten() if p.grad is None else p.grad.flatten() for p in self.adapter.parameters]
            )
        ours = trainer.learner.gradient
        return torch.cosine_similarity(ours.double(), theirs.double(), dim=0, eps=0).item()


def bright_trainer(config: Config, policy: Policy, adapter: Adapter, weights: Tensor, prompt: Prompt) -> Trainer:
    ranks = Ranks()
    scorer = GroupScorer(lambda images: [ONE_FACE] * len(images), Brightness(), replace(config.reward, grain_penalty=0))
    if isinstance(objective := make_task(config).objective(policy, adapter), Direct):
        objective.image_loss = lambda pixels, *_: -pixels.mean()  # through the decoder, as the faces' loss goes
    learner = Learner(adapter, weights, config.optimizer, ranks)
    source = FreshGroups(Sampler(config, policy, objective, scorer), Curriculum([prompt], config.prompts))
    return Trainer(config, ranks, source, objective, learner)
