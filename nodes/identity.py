import json
from collections.abc import Sequence

from comfy_api.latest import io

from ..disco_core.faces import Faces
from ..disco_core.matching import Match, identity_similarity, match_references, subject
from ..disco_core.wording import figure
from . import sockets
from .reports import by_picture


class DisCoIdentityMatch(io.ComfyNode):
    @classmethod
    def define_schema(cls) -> io.Schema:
        return io.Schema(
            node_id="DisCoIdentityMatch",
            display_name="DisCo Identity Match",
            category=sockets.CATEGORY,
            description="Tells which face in each picture is which reference person, and how alike they are.",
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
            ],
        )

    @classmethod
    def execute(
        cls, faces: list[sockets.FaceBatch], references: list[sockets.FaceBatch], match_threshold: list[float]
    ) -> io.NodeOutput:
        pictures = sockets.pictures_of(faces)
        threshold = sockets.single("match_threshold", match_threshold) or pictures[0].thresholds.lookalike
        people = [subject(each, f"reference {at}") for at, each in enumerate(sockets.pictures_of(references), 1)]
        matched = [match_references(people, picture, threshold) for picture in pictures]
        lines = [_describe(picture, matches, threshold) for picture, matches in zip(pictures, matched, strict=True)]
        return io.NodeOutput(
            by_picture(pictures, lines),
            list(map(identity_similarity, matched)),
            [all(_is_found(match, threshold) for match in matches) for matches in matched],
            [_as_json(matches, threshold) for matches in matched],
        )


def _is_found(match: Match, threshold: float) -> bool:
    return match.face is not None and match.similarity >= threshold


def _describe(faces: Faces, matches: Sequence[Match], threshold: float) -> str:
    lines = [f"identity similarity {identity_similarity(matches):.2f}."]
    for number, match in enumerate(matches, 1):
        if match.face is None:
            lines.append(f"Reference {number} is missing: no face is left for it.")
        elif not _is_found(match, threshold):
            lines.append(f"Reference {number} is not found: the closest free face has {figure(match.similarity)}.")
        else:
            doubt = ", too small to judge" * bool(faces.too_small[match.face]) + ", damaged" * bool(
                faces.damaged[match.face]
            )
            lines.append(f"Reference {number} is face {match.face + 1} ({figure(match.similarity)}{doubt}).")
    return "\n".join(lines)


def _as_json(matches: Sequence[Match], threshold: float) -> str:
    numbers = [match.face + 1 if match.face is not None and _is_found(match, threshold) else None for match in matches]
    return json.dumps(
        [{"face": face, "similarity": match.similarity} for face, match in zip(numbers, matches, strict=True)]
    )
