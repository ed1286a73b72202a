"""Prompts as other programs leave them, and the example files."""

import json

import pytest
from PIL import ExifTags, Image
from PIL.PngImagePlugin import PngInfo
from support.assets import INPUTS

from training.common.paths import find_pictures
from training.evaluate.options import ScoreOptions
from training.evaluate.score.entries import list_entries

pytestmark = pytest.mark.evaluation

PROMPT = "Three friends, café"
SETTINGS = "Steps: 20, Sampler: Euler a, CFG scale: 7, Seed: 1, Size: 512x512"
BLANK = Image.new("RGB", (8, 8))


def entries_of(folder, **options):
    return {
        each.file: each for each in list_entries(ScoreOptions(folder, folder, **options), find_pictures(folder), None)
    }


def save(path, parameters):
    chunks, exif = PngInfo(), Image.Exif()
    chunks.add_text("parameters", parameters)
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.UserComment] = b"UNICODE\0" + parameters.encode("utf-16-be")
    BLANK.save(path, **{"pnginfo": chunks} if path.suffix == ".png" else {"exif": exif})


@pytest.mark.parametrize("suffix", ["png", "jpg", "webp"])
@pytest.mark.parametrize(
    ("parameters", "prompt"),
    [
        (f"{PROMPT}\nNegative prompt: two dogs,\nfive men\n{SETTINGS}", PROMPT),
        (f"{PROMPT}\r\n{SETTINGS}\nTemplate: two men", PROMPT),
        (json.dumps({"prompt": PROMPT}), PROMPT),
        (json.dumps({"sui_image_params": {"prompt": PROMPT}}), PROMPT),
        (f"Negative prompt: five men\n{SETTINGS}", None),
        (f"{PROMPT}\n{SETTINGS}, Mask blur: 4", None),
        (f"{PROMPT}\n{SETTINGS}, Denoising strength: 0.5", None),
        (f"{PROMPT}\n{SETTINGS}, Denoising strength: 0.5, Hires upscale: 2", PROMPT),
        ("Two men, says a camera", None),
    ],
)
def test_a1111s_parameters(tmp_path, suffix, parameters, prompt):
    save(tmp_path / f"a.{suffix}", parameters)
    (entry,) = entries_of(tmp_path).values()
    assert (entry.prompt, entry.people) == (prompt, prompt and 3)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("in/a.txt", f"\ufeff{PROMPT}\r\n"),
        ("in/a.png.TXT", f"{PROMPT}\nNegative prompt: two men\n{SETTINGS}"),
        ("in/metadata.jsonl", json.dumps({"file_name": "a.png", "text": PROMPT}) + "\r\n\r\n"),
        ("metadata.jsonl", json.dumps({"file_name": "./in/a.png", "caption": [PROMPT, "Six men"], "score": 3})),
        ("in/metadata.csv", f'file_name,text\na.png,"{PROMPT}"\na.png,Six men\n'),
        ("metadata.csv", f'\ufeffFile Name;Prompt;\r\nin\\A.PNG;"{PROMPT}";\r\ngone.png;A crowd;\r\n'),
    ],
)
def test_a_caption_beats_what_the_image_holds(tmp_path, name, content):
    (tmp_path / "in").mkdir()
    for file in ("a.png", "b.png"):
        save(tmp_path / "in" / file, f"Two men\n{SETTINGS}")
    (tmp_path / name).write_bytes(content.encode())
    assert [(each.prompt, each.people) for each in entries_of(tmp_path).values()] == [(PROMPT, 3), ("Two men", 2)]


def test_what_cannot_be_read_is_named_without_its_path_and_another_programs_table_is_left_alone(tmp_path):
    BLANK.save(tmp_path / "a.png")
    (tmp_path / "a.txt").write_bytes(PROMPT.encode("utf-16"))
    (tmp_path / "metadata.csv").write_text("camera,lens\nA,B\n")
    assert entries_of(tmp_path)["a.png"].doubt == "a.txt, line 1: the text is not UTF-8. Save the file as UTF-8."
    (tmp_path / "metadata.csv").write_text("file_name,text\n,Two men\n")
    assert entries_of(tmp_path, people=2)["a.png"].doubt == 'metadata.csv, line 2: "file_name" is missing or empty.'


def test_a_name_too_long_for_a_caption_and_a_little_endian_comment(tmp_path):
    exif = Image.Exif()
    exif.get_ifd(ExifTags.IFD.Exif)[ExifTags.Base.UserComment] = b"UNICODE\0" + f"{PROMPT}\n{SETTINGS}".encode(
        "utf-16-le"
    )
    BLANK.save(tmp_path / f"{'a' * 250}.jpg", exif=exif)
    assert [each.prompt for each in entries_of(tmp_path).values()] == [PROMPT]


def test_a_prompt_files_file_name_column_names_the_images(tmp_path):
    for name in "01":
        BLANK.save(tmp_path / f"{name}.png")
    (prompts := tmp_path / "prompts.csv").write_text("file_name,prompt\n1.png,Four men\n0.png,Five men\n")
    assert {file: each.people for file, each in entries_of(tmp_path, prompts=prompts).items()} == {
        "0.png": 5,
        "1.png": 4,
    }


@pytest.mark.skipif(not INPUTS.is_dir(), reason="needs the example pictures")
def test_the_example_graphs_and_edits():
    assert [each.people for each in entries_of(INPUTS / "graphs").values()] == [4] * 8
    assert [(each.people, "an edit" in each.doubt) for each in entries_of(INPUTS / "edited").values()] == [
        (None, True)
    ] * 3
