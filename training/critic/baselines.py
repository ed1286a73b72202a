"""What a critic is measured against: ArcFace, HPS, its own comparison of faces, and its untrained base model."""

from collections.abc import Sequence

import torch

from disco_core.aspects import Aspect, Review, Scene
from disco_core.critic.network import Critic
from disco_core.faces import FaceAnalyser
from disco_core.matching import identity_similarity, match_references, subject
from disco_core.quality import QualityScorer
from training.common.labels import HIGHEST_SCORE, LOWEST_SCORE

RATINGS = range(LOWEST_SCORE, HIGHEST_SCORE + 1)
RATE = f"Answer with one digit, from {LOWEST_SCORE} (worst) to {HIGHEST_SCORE} (best)."


def by_faces(analyse: FaceAnalyser, _aspect: Aspect, scenes: Sequence[Scene]) -> list[Review]:
    """A reference without a face gives both images of a pair 0, which is a tie."""
    reviews = []
    for scene in scenes:
        faces, *references = (analyse([image])[0] for image in (scene.picture, *scene.references))
        if all(map(len, references)):
            matches = match_references([subject(each, "a reference") for each in references], faces)
            reviews.append(Review("", identity_similarity(matches)))
        else:
            reviews.append(Review("No face was found in a reference.", 0.0))
    return reviews


def by_quality(scorer: QualityScorer, _aspect: Aspect, scenes: Sequence[Scene]) -> list[Review]:
    scores = scorer([scene.picture for scene in scenes], [scene.prompt for scene in scenes])
    return [Review("", score) for score in scores.tolist()]


def by_comparison(critic: Critic, aspect: Aspect, scenes: Sequence[Scene]) -> list[Review]:
    critic.check(aspect, scenes)
    return [Review("", critic.compare(aspect, scene)) for scene in scenes]


@torch.inference_mode()
def by_rating(critic: Critic, aspect: Aspect, scenes: Sequence[Scene]) -> list[Review]:
    """The expected digit, which ranks images that the likeliest digit would tie."""
    conversation, question = critic.conversation, f"{critic.card.questions[aspect]} {RATE}"
    answers = torch.tensor([conversation.encode(str(rating)) for rating in RATINGS])
    before_digit, digits = answers[:1, :-1], answers[:, -1]
    reviews = []
    for scene in scenes:
        logits, _ = critic.follow(conversation.ask(aspect, question, scene), before_digit, torch.zeros(1))
        chances = logits[0, -1].float().cpu()[digits].softmax(dim=0)
        reviews.append(Review("", float(chances @ torch.tensor(RATINGS).float())))
    return reviews
