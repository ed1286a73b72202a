"""How well a scene's faces match its references', in the base model's own image features. This is not in the paper.

A language model sees a face as part of a few tokens, and is slow to learn that two images show one person. Its vision
tower tells people apart well once it is shown each face alone.
"""

from itertools import combinations

import torch
from scipy.optimize import linear_sum_assignment
from torch import Tensor, nn
from torch.nn.functional import normalize

CUES = ("likeness", "sameness", "missing")


class Comparison(nn.Module):
    """Gives a logit that is added to the identity score. Its buffers are fitted before the LoRA is trained."""

    centre: Tensor
    weights: Tensor
    bias: Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.register_buffer("centre", torch.zeros(width))  # the features of the average face
        self.register_buffer("weights", torch.zeros(len(CUES)))
        self.register_buffer("bias", torch.zeros(()))  # makes the average scene 0
        # The logit moves the language model's last state this way, so that the critique's words can agree with it.
        self.steering = nn.Parameter(torch.zeros(width))

    def forward(self, references: Tensor, faces: Tensor) -> float:
        """Takes features [n, width]. If no reference has a face, there is nothing to compare, and it gives 0."""
        return float(self.cues(references, faces) @ self.weights.cpu() + self.bias.cpu()) if len(references) else 0.0

    def cues(self, references: Tensor, faces: Tensor) -> Tensor:
        """Give each reference a face, none twice, and return the CUES.

        They are the references' mean cosine with their faces, the highest cosine between two of those faces, and the
        share of the references for which no face was left.
        """
        references, faces = (normalize(each - self.centre.cpu(), dim=1) for each in (references, faces))
        cosines = references @ faces.T
        rows, columns = map(torch.from_numpy, linear_sum_assignment(cosines.numpy(), maximize=True))
        matched = faces[columns]
        sameness = max((float(one @ other) for one, other in combinations(matched, 2)), default=0.0)
        likeness = cosines[rows, columns].sum() / len(references)
        return torch.tensor([likeness, sameness, 1 - len(rows) / len(references)])
