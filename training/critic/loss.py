"""NIReward's loss on one labelled pair: the critiques' cross-entropy, plus a weighted Bradley-Terry loss."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, logsigmoid
from transformers import TrainerCallback

from disco_core.aspects import Aspect, Scene
from disco_core.critic.conversation import Conversation, Inputs, stacked
from disco_core.critic.network import Critic
from disco_core.images import read_picture
from training.common.labels import Label

TERMS = ("critique", "ranking_before", "ranking_after")


@dataclass
class PairEncoder:
    """The data loader's collator: one label as the arguments of PairLoss, with the preferred image first."""

    conversation: Conversation
    questions: dict[Aspect, str]
    compared: Mapping[Label, Sequence[float]] = field(default_factory=dict)  # the comparison's logit for each image

    def __call__(self, labels: Sequence[Label]) -> dict[str, Any]:
        (label,) = labels
        order, scenes = (label.preferred, 1 - label.preferred), scenes_of(label)
        asked = [self.conversation.ask(label.aspect, self.questions[label.aspect], scenes[side]) for side in order]
        replies = [torch.tensor(self.conversation.encode(label.critiques[side] or "")).long() for side in order]
        return {
            "aspect": label.aspect,
            "inputs": stacked(asked),
            "replies": nn.utils.rnn.pad_sequence(replies, batch_first=True, padding_value=self.conversation.end),
            "compared": torch.tensor(self.compared.get(label, (0.0, 0.0)))[list(order)],
        }


class PairLoss(nn.Module):
    """What Trainer sees. Only the adapter is a submodule, so it neither saves nor sends the base model."""

    def __init__(self, critic: Critic, ranking_weight: float) -> None:
        super().__init__()
        self.adapter, self.follow, self.end = critic.adapter, critic.follow, critic.conversation.end
        self.ranking_weight = ranking_weight
        self.terms: list[Tensor] = []

    def forward(self, aspect: Aspect, inputs: Inputs, replies: Tensor, compared: Tensor) -> dict[str, Tensor]:
        """A missing critique teaches no words. Its pair is ranked only before the critiques, or the gap would tell."""
        logits, states = self.follow(inputs, replies, compared)
        lengths = (replies != self.end).sum(dim=1)
        targets = nn.functional.pad(replies, (0, 1), value=self.end)
        written = torch.arange(targets.shape[1], device=targets.device) <= lengths[:, None]
        written &= lengths[:, None] > 0
        critique = cross_entropy(logits[written].float(), targets[written], reduction="sum") / written.sum().clamp(1)
        winner, loser = self.adapter.read(aspect, states, lengths, compared)
        ranking = -logsigmoid(winner - loser)
        taught = torch.stack([lengths.any(), lengths.new_ones((), dtype=torch.bool), lengths.all()])  # of TERMS
        self.terms.append(torch.cat([critique[None], ranking]).detach().where(taught, torch.nan))
        return {"loss": critique + self.ranking_weight * ranking[taught[1:]].mean()}


class TermsInLog(TrainerCallback):
    """Adds the loss's terms, over this rank's pairs since the last line, to Trainer's log."""

    def __init__(self, loss: PairLoss) -> None:
        self.terms = loss.terms

    def on_log(self, *_: object, logs: dict[str, float], **__: object) -> None:
        if self.terms:
            means = zip(TERMS, torch.stack(self.terms).nanmean(dim=0).tolist(), strict=True)
            logs.update({term: mean for term, mean in means if not math.isnan(mean)})
            self.terms.clear()


def scenes_of(label: Label) -> list[Scene]:
    references = [read_picture(path) for path in label.references]
    return [Scene(read_picture(path), label.prompt, references) for path in label.pictures]
