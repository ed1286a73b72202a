"""What the server and its client agree on.

A request is one safetensors file: `prompts` holds a JSON list as UTF-8 bytes, and `0`, `1`, ... hold the images as
uint8 [H,W,3]. That is lossless, costs next to no CPU, and cannot expand or run code when it is read. A critic's
references are numbered on from the images, and `references` lists each scene's numbers, so that each travels once.
For a user's own reward, `faces` names the embedder and the mode, and `faces/0`, `faces/1`, ... hold the measurements.
"""

import json
import os
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError
from safetensors.numpy import load, save

from disco_core.aspects import Scene
from disco_core.errors import DiscoError, UnmeasurableImage
from disco_core.faces import Faces
from disco_core.faces.packing import dump_faces, load_faces
from disco_core.images import to_rgb8
from disco_core.quality.inputs import check_inputs

TOKEN_VARIABLE = "DISCO_REWARD_TOKEN"

MAX_BODY_BYTES = 64 << 20
MAX_PICTURE_PIXELS = 4096 * 4096
MAX_PICTURES = 64


class MeasuredScene(Scene):
    """What a user's own reward is asked about."""

    faces: Faces


def with_faces(scenes: Sequence[Scene], faces: Sequence[Faces]) -> list[Scene]:
    measured = [MeasuredScene(*scene) for scene in scenes]
    for scene, own in zip(measured, faces, strict=True):
        scene.faces = own
    return list(measured)


def faces_of(scenes: Sequence[Scene]) -> list[Faces]:
    return [scene.faces for scene in scenes if isinstance(scene, MeasuredScene)]


def authorization() -> str | None:
    """The value of the Authorization header, or None when no token is set."""
    token = os.environ.get(TOKEN_VARIABLE, "").strip()
    if not (token.isascii() and token.isprintable()):
        raise DiscoError(f"{TOKEN_VARIABLE} may hold only printable ASCII characters.")
    return f"Bearer {token}" if token else None


def scenes_of(pictures: Sequence[torch.Tensor], prompts: Sequence[str]) -> list[Scene]:
    """To the server, a quality model's images are scenes without references."""
    check_inputs(pictures, prompts)
    return [Scene(picture, prompt, ()) for picture, prompt in zip(pictures, prompts, strict=True)]


def pixels(scene: Scene) -> int:
    return sum(picture.shape[0] * picture.shape[1] for picture in (scene.picture, *scene.references))


def check_scenes(scenes: Sequence[Scene]) -> None:
    for scene in scenes:
        if len(scene.references) > MAX_PICTURES:
            raise DiscoError(f"A scene has {len(scene.references)} references, past the server's {MAX_PICTURES}.")
        pictures = [scene.picture, *scene.references]
        check_inputs(pictures, [scene.prompt] * len(pictures))
        if pixels(scene) > MAX_PICTURE_PIXELS:
            sizes = [f"{picture.shape[1]}×{picture.shape[0]}" for picture in pictures]
            references = f" with references of {', '.join(sizes[1:])}" if scene.references else ""
            raise UnmeasurableImage(
                f"A picture of {sizes[0]}{references} is past the server's {MAX_PICTURE_PIXELS:,} pixels."
            )


def encode(scenes: Sequence[Scene]) -> bytes:
    references = {id(reference): reference for scene in scenes for reference in scene.references}
    numbers = {identity: number for number, identity in enumerate(references, len(scenes))}
    pictures = [*(scene.picture for scene in scenes), *references.values()]
    arrays = {str(index): to_rgb8(picture).cpu().numpy() for index, picture in enumerate(pictures)}
    arrays["prompts"] = _json_array([scene.prompt for scene in scenes])
    if references:
        arrays["references"] = _json_array([[numbers[id(each)] for each in scene.references] for scene in scenes])
    if faces := faces_of(scenes):
        arrays["faces"] = _json_array([faces[0].embedder, faces[0].mode])
        arrays |= {f"faces/{index}": np.frombuffer(dump_faces(each), np.uint8) for index, each in enumerate(faces)}
    return save(arrays)


def decode(body: bytes) -> list[Scene]:
    try:
        arrays = load(body)
        prompts = json.loads(arrays.pop("prompts").tobytes())
        numbers = json.loads(arrays.pop("references").tobytes()) if "references" in arrays else None
        faces = _pop_faces(arrays, len(prompts)) if "faces" in arrays else []
        ordered = [arrays[str(index)] for index in range(len(arrays))]
    except (SafetensorError, LookupError, TypeError, ValueError, OverflowError, RecursionError) as error:
        raise DiscoError(f"The body is not a safetensors file of prompts and numbered pictures: {error!r}") from error
    if not isinstance(prompts, list) or not 1 <= len(prompts) <= MAX_PICTURES:
        raise DiscoError(f"A request holds a list of prompts and 1 to {MAX_PICTURES} pictures.")
    if any(array.dtype != np.uint8 or array.shape[2:] != (3,) for array in ordered):
        raise DiscoError("Each picture must be uint8, with the shape [height, width, 3].")
    pictures = [torch.from_numpy(array) for array in ordered]
    scenes = scenes_of(pictures, prompts) if numbers is None else _with_references(pictures, prompts, numbers)
    check_scenes(scenes)
    return with_faces(scenes, faces) if faces else scenes


def _pop_faces(arrays: dict[str, np.ndarray], count: int) -> list[Faces]:
    embedder, mode = map(str, json.loads(arrays.pop("faces").tobytes()))
    return [load_faces(arrays.pop(f"faces/{index}").tobytes(), embedder, mode) for index in range(count)]


def _with_references(pictures: list[torch.Tensor], prompts: list[str], numbers: Any) -> list[Scene]:
    references = dict(enumerate(pictures[len(prompts) :], len(prompts)))
    try:
        return [
            scene._replace(references=[references[number] for number in own])
            for scene, own in zip(scenes_of(pictures[: len(prompts)], prompts), numbers, strict=True)
        ]
    except (KeyError, TypeError, ValueError):
        raise DiscoError("`references` must list, for each prompt, the numbers of its reference pictures.") from None


def _json_array(value: object) -> np.ndarray:
    return np.frombuffer(json.dumps(value).encode(), np.uint8)
