"""The photoreal miniature before and after training, as the referee sees it, with a sheet of the same seeds."""

import time
from dataclasses import dataclass
from pathlib import Path

import torch
import tyro
from pictures import ASSETS
from referee import Referee, clean_scenes
from report import print_json, print_table
from torch import Tensor
from torchvision.utils import save_image

from disco_core.faces.analyser import Analyser
from disco_core.faces.packs import find_pack
from disco_core.images import read_picture
from training.evaluate.generate import generate
from training.evaluate.options import GenerateOptions
from training.prompts import read_prompts

SHEET_ROWS = 12


@dataclass(frozen=True)
class Settings:
    output: Path
    """The folder for the images and for sheet.jpg, which has a column for each model."""
    runs: tuple[Path, ...] = ()
    """Finished runs of `python -m training.run mini-photo`."""
    vae: Path | None = None
    """The folder of TAEF2's two files. By default, they are downloaded."""
    pictures: int = 240


def main(settings: Settings) -> None:
    referee, analyser = Referee(clean_scenes(settings.vae)), Analyser(find_pack(str(ASSETS["FACE_PACK"])))
    loras = {"base": None} | {run.name: str(run / "lora.safetensors") for run in settings.runs}
    judged, seconds, columns = {}, {}, []
    for name, lora in loras.items():
        start, is_new = time.process_time(), not (settings.output / name).exists()
        images, people = generated(settings, name, lora)
        analyser(images)
        seconds[name] = (time.process_time() - start) / len(images) if is_new else None
        judged[name] = referee(images, people)
        columns.append(images[:SHEET_ROWS])
    rows = [{"model": name, **judged[name].metrics(judged["base"]), "cpu_seconds": seconds[name]} for name in loras]
    sheet = torch.stack(columns, dim=1).flatten(0, 1).permute(0, 3, 1, 2) / 255
    save_image(sheet, settings.output / "sheet.jpg", nrow=len(columns))
    print_table(rows)
    print_json({"models": rows})


def generated(settings: Settings, name: str, lora: str | None) -> tuple[Tensor, list[int]]:
    folder = settings.output / name
    generate(GenerateOptions(folder, "mini-photo", lora=lora, vae=settings.vae, pictures=settings.pictures))
    prompts = read_prompts(folder / "prompts.jsonl")
    return torch.stack([read_picture(folder / str(each.file)) for each in prompts]), [each.people for each in prompts]


if __name__ == "__main__":
    main(tyro.cli(Settings, description=__doc__))
