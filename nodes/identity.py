import json

import numpy as np
from comfy_api.latest import io

from ..disco_core.faces import Faces
from ..disco_core.matching import Recognition, recognise, subject
from ..disco_core.wording import figure, numbered
from . import sockets
from .reports import by_picture


class DisCoIdentityMatch(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DisCoIdentityMatch",
            display_name="DisCo Identity Match",
            category=sockets.CATEGORY,
            description="Tells which face is which reference person, and whether they stay different people.",
            search_aliases=["reference face", "character consistency", "face likeness", "who is who"],
            is_input_list=True,
            inputs=[
                sockets.faces_input(),
                sockets.FACES.Input(
                    "references", tooltip="From Detect Faces: a picture of each person. Its largest face is used."
                ),
                sockets.threshold_input(
                    "match_threshold",
                    "A reference is found from this similarity. 0 takes the face pack's look-alike threshold.",
                ),
            ],
            outputs=[
                sockets.report_output(),
                sockets.each(io.Float, "similarity", "the mean over references; one that got no face counts as 0."),
                sockets.each(io.Boolean, "all_found", "whether every reference reaches the threshold."),
                sockets.each(io.String, "matches", "a JSON list of each reference's face number and similarity."),
                sockets.each(
                    io.Float, "identity", "from 0 to 1: the similarity, cut down by twins, blends and damage."
                ),
                sockets.each(io.Boolean, "passed", "whether everyone is found, whole, and unlike the others."),
            ],
        )

    @classmethod
    def execute(
        cls, faces: list[sockets.FaceBatch], references: list[sockets.FaceBatch], match_threshold: list[float]
    ) -> io.NodeOutput:
        pictures = sockets.pictures_of(faces)
        threshold = sockets.single("match_threshold", match_threshold) or pictures[0].thresholds.lookalike
        people = [subject(each, f"reference {at}") for at, each in enumerate(sockets.pictures_of(references), 1)]
        seen = [recognise(people, picture, threshold) for picture in pictures]
        return io.NodeOutput(
            by_picture(pictures, list(map(_describe, pictures, seen))),
            [each.likeness for each in seen],
            [bool(each.found.all()) for each in seen],
            list(map(_as_json, seen)),
            [each.score for each in seen],
            [each.passed for each in seen],
        )


def _describe(faces: Faces, seen: Recognition) -> str:
    lines = [f"identity {seen.score:.2f}, identity similarity {seen.likeness:.2f}."]
    for index, (face, similarity) in enumerate(seen.matches):
        if face is None:
            lines.append(f"Reference {index + 1} is missing: no face is left for it.")
        elif not seen.found[index]:
            lines.append(f"Reference {index + 1} is not found: the closest free face has {figure(similarity)}.")
        else:
            doubt = ", too small to judge" * bool(faces.too_small[face]) + ", damaged" * bool(faces.damaged[face])
            lines.append(f"Reference {index + 1} is face {face + 1} ({figure(similarity)}{doubt}).")
            lines += [
                f"That face is even nearer to reference {other + 1}." for other in seen.mistaken[index].nonzero()[0]
            ]
    for pair in np.argwhere(np.triu(seen.alike | seen.twins)):
        both = numbered(sorted(face for index in pair if (face := seen.matches[index].face) is not None)).capitalize()
        if seen.twins[tuple(pair)]:
            lines.append(f"{both} are the same person, though their references are not.")
        else:
            lines.append(f"{both} look alike, though their references do not.")
    return "\n".join(lines)


def _as_json(seen: Recognition) -> str:
    return json.dumps(
        [
            {"face": face + 1 if face is not None and is_found else None, "similarity": similarity}
            for (face, similarity), is_found in zip(seen.matches, seen.found, strict=True)
        ]
    )
