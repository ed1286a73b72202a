"""The narrative miniature's judge. Like a real one, it sees pixels, and gives a critique and a score from 1 to 5."""

import torch

from disco_core.aspects import Aspect, Review, Scene
from disco_core.matching import recognise

from . import story
from .scorers import MiniQuality, find_faces

TIE = 0.05  # scores this close give no preference


class MiniRater:
    id = "mini"

    def review(self, aspect: Aspect, scene: Scene) -> Review:
        rate = {"prompt_following": _following, "identity_consistency": _identity, "visual_quality": _quality}[aspect]
        critique, share = rate(scene)
        return Review(critique, 1 + 4 * min(max(share, 0), 1))

    def prefer(self, aspect: Aspect, first: Scene, second: Scene) -> int | None:
        lead = self.review(aspect, second).score - self.review(aspect, first).score
        return None if abs(lead) < TIE else int(lead > 0)


def _following(scene: Scene) -> tuple[str, float]:
    (faces,) = find_faces([scene.picture])
    counted = len(faces) == len(scene.references)
    distance = torch.dist(scene.picture[-1, 0] / 255, story.GROUNDS[story.setting_of(scene.prompt)]).item()
    setting = max(1 - 2 * distance, 0)
    critique = f"The number of characters is {'right' if counted else 'wrong'}"
    return f"{critique}, and the ground is {'right' if setting > 0.7 else 'off'}.", (counted + setting) / 2


def _identity(scene: Scene) -> tuple[str, float]:
    (faces,) = find_faces([scene.picture])
    seen = recognise(find_faces(scene.references), faces)
    return "The faces match their references." if seen.distinct else "A face is blended or missing.", seen.score


def _quality(scene: Scene) -> tuple[str, float]:
    share = float(MiniQuality()([scene.picture], [scene.prompt])[0]) / 10
    return "The colours are natural." if share > 0.8 else "The colours are garish or faded.", share
