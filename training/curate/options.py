"""The options of `curate`. Nothing here loads torch."""

from dataclasses import dataclass, fields
from pathlib import Path

from disco_core.errors import DiscoError
from training.evaluate.options import FolderOptions, ScoreOptions, Similarity


@dataclass(frozen=True)
class CurateOptions(FolderOptions):
    """Copy out as many of a folder's good images as can be kept without any face appearing twice."""

    output: Path
    """The folder for the kept images, their captions, manifest.csv and review.html."""
    bank: Path | None = None
    """An identity bank's file. Faces that it holds are rejected, and those that are kept are added to it."""
    threshold: Similarity | None = None
    """Faces this similar match. By default it is the look-alike threshold, raised a little for large sets."""
    decisions: Path | None = None
    """A file that the review page saved. By default, it is decisions.json in --output, if there is one."""

    def check(self) -> None:
        self.allow_one_of("people", "prompts")
        folder, output = self.folder.resolve(), self.output.resolve()
        if output.is_relative_to(folder) or folder.is_relative_to(output):
            raise DiscoError("--output and FOLDER must lie apart, so that neither holds the other's pictures.")
        for file in filter(None, (self.bank, self.cache)):
            if file.resolve().is_relative_to(output) or file.resolve().is_relative_to(folder):
                raise DiscoError(f"{file} would hold face embeddings, so keep it outside --output and FOLDER.")

    @property
    def scoring(self) -> ScoreOptions:
        return ScoreOptions(**{option.name: getattr(self, option.name) for option in fields(FolderOptions)})
