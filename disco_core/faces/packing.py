"""An image's faces as bytes, for the measurement cache and the reward server."""

import numpy as np

from .measurement import Faces

_FACE_COLUMNS = np.cumsum([4, 1, 10])  # boxes, confidence and landmarks; the rest is the embedding


def dump_faces(faces: Faces) -> bytes:
    """The embeddings' length and the number of faces, both negated, a row for each face, and the background's boxes."""
    measured = faces.boxes, faces.confidence[:, None], faces.landmarks.reshape(-1, 10), faces.embeddings
    parts = [-np.array(faces.embeddings.shape[::-1]), np.hstack(measured), faces.condition, faces.background]
    return np.concatenate([part.flatten() for part in parts]).astype("<f4").tobytes()


def load_faces(kept: bytes, embedder: str, mode: str) -> Faces:
    numbers = np.frombuffer(kept, "<f4").copy()
    width = _FACE_COLUMNS[-1] + abs(int(numbers[0]))
    if numbers[0] > 0:  # the first release stored only the length and the rows
        table, condition, background = numbers[1:], numbers[:0], numbers[:0]
    else:
        table, condition, background = np.split(numbers[2:], -int(numbers[1]) * np.cumsum([width, 3]))
    boxes, confidence, landmarks, embeddings = np.split(table.reshape(-1, width), _FACE_COLUMNS, axis=1)
    measured = boxes, confidence.flatten(), landmarks.reshape(-1, 5, 2), embeddings
    return Faces(*measured, embedder, mode, condition.reshape(-1, 3), background.reshape(-1, 4))
