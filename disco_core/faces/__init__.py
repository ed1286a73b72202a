"""Finding faces in images and telling them apart."""

from .measurement import FaceAnalyser, Faces

__all__ = ["FaceAnalyser", "Faces"]
