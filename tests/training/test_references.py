"""References, from a prompts file to the pictures, in training and in `generate`."""

import json
import shlex
import shutil

import numpy as np
import pytest
from PIL import Image
from support.assets import FACE_PACK
from support.families import drawn, loaded, source, write_references
from support.runs import rows, run

from disco_core.errors import DiscoError
from training.evaluate.__main__ import main
from training.prompts import Prompt, read_prompts, write_prompts
from training.prompts.references import checked_contents, heaviest, prompts_digest, resolve_paths

pytestmark = pytest.mark.families

PROMPTS = [
    Prompt("Two people", 2, references=("faces/a.png", "faces/b.png")),
    Prompt("Three people on a pier", 3),
    Prompt("One man", 1, references=("faces/c.png",)),
]


@pytest.fixture
def file(tmp_path):
    write_prompts(file := tmp_path / "set" / "prompts.jsonl", PROMPTS)
    write_references(file.parent / "faces")
    return file


def digest(file):
    prompts = resolve_paths(read_prompts(file), file.parent)
    return prompts_digest(prompts, checked_contents(prompts))


def generate(folder, options):
    main(["generate", *shlex.split(options), "--steps", "2", "--output", str(folder)])
    return np.stack([Image.open(path) for path in sorted(folder.glob("*.png"))]).astype(int)


def test_the_digest_follows_what_references_show_and_not_where_they_are(file, tmp_path):
    moved = shutil.copytree(file.parent, tmp_path / "moved") / file.name
    assert digest(moved) == digest(file)
    shutil.copy(moved.parent / "faces" / "a.png", moved.parent / "faces" / "c.png")
    assert digest(moved) != digest(file)


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), r"b\.png is missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:200]), r"Cannot read .*b\.png"),
        (lambda path: Image.new("RGB", (400, 40)).save(path), r"b\.png is 400 × 40"),
    ],
)
def test_a_bad_reference_is_named_before_any_model_is_sought(file, tmp_path, damage, cause):
    damage(file.parent / "faces" / "b.png")
    with pytest.raises(DiscoError, match=cause):
        run(tmp_path / "run", f"flux2-klein --model.source {tmp_path} --evaluation.prompts {file}")


def test_the_heaviest_prompt_is_the_one_with_the_most_reference_pixels(file):
    prompts = resolve_paths(PROMPTS, file.parent)
    assert heaviest(prompts[::-1], 512) == prompts[0]


@pytest.mark.parametrize("extra", ["", "--dry-run"])
def test_a_model_that_takes_none_does_not_train_on_them(file, tmp_path, extra):
    with pytest.raises(DiscoError, match="mini draws from text alone"):
        run(tmp_path / "run", f"--prompts.file {file} {extra}")


def test_klein_trains_on_them_from_the_command_line(file, tmp_path, tmp_path_factory):
    model = f"flux2-klein --model.source {source(tmp_path_factory, 'flux2-klein')} --model.text-tokens 16 --epochs 1"
    scorers = f"--faces.pack {FACE_PACK} --faces.mode paper --quality.model None --evaluation.quality None"
    sizes = "--sampling.size 32 --sampling.group-size 2 --evaluation.size 32 --evaluation.test-pictures 2"
    folder = run(tmp_path / "run", f"{model} {scorers} {sizes} --prompts.file {file} --evaluation.prompts {file}")
    assert rows(folder)[-1]["skipped_updates"] == 0
    assert (folder / "summary.json").exists()


def test_generate_passes_them_and_writes_no_path_of_this_machine(file, tmp_path, tmp_path_factory):
    model = f"flux2-klein --source {source(tmp_path_factory, 'flux2-klein')} --size 32 --text-tokens 128"
    pictures = generate(tmp_path / "drawn", f"{model} --prompts {file}")
    policy = loaded(tmp_path_factory, "flux2-klein", precision="bf16")
    expected = drawn(policy, resolve_paths(PROMPTS, file.parent), 0, 1, 2, size=32, steps=2)
    assert np.array_equal(pictures, expected)
    assert read_prompts(tmp_path / "drawn" / "prompts.jsonl")[0].references == PROMPTS[0].references
    with pytest.raises(DiscoError, match=r"prompts: was .*\n  reference_size: was 512, now None"):
        generate(tmp_path / "drawn", f"{model} --prompts {file} --text-only")

    item = {"prompt": "Two people", "people": PROMPTS[0].references, "vlm_questions": []}
    (bench := file.parent / "data" / "multihuman_metadata.json").parent.mkdir()
    bench.write_text(json.dumps([item]))
    assert np.abs(generate(tmp_path / "bench", f"{model} --testbench {bench}") - pictures[0]).mean() < 0.5
    from_text = drawn(policy, [Prompt("Two people", 2)], 0, size=32, steps=2)
    assert np.array_equal(generate(tmp_path / "text", f"{model} --testbench {bench} --text-only"), from_text)
    assert not np.array_equal(from_text[0], pictures[0])


def test_generate_says_when_a_model_leaves_them_out(file, tmp_path, capsys):
    generate(tmp_path / "drawn", f"--prompts {file}")
    assert "references are left out" in capsys.readouterr().out
    with pytest.raises(DiscoError, match="text alone"):
        generate(tmp_path / "other", f"--prompts {file} --references {file.parent}")
