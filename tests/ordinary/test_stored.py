"""Weights, banks and metadata that were cut short or saved again, and disks that take no more."""

import errno
import resource
import shutil
import sqlite3
from contextlib import closing, contextmanager

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import save_file
from support.assets import FACE_PACK
from support.faces import analyser as face_analyser
from support.faces import group_picture
from support.fuzzing import PARSERS, sample
from support.quality import build_hpsv3

from disco_core.bank import Bank
from disco_core.bank.holdings import Held
from disco_core.errors import DiscoError
from disco_core.faces import analyser
from disco_core.faces.packs import find_pack
from disco_core.files import write_text
from disco_core.lora import read_lora
from disco_core.quality import MODELS, load_quality
from disco_core.quality.rubric import read_rubric
from training.common.cli import plain_errors
from training.evaluate.options import ScoreOptions
from training.evaluate.score import score
from training.evaluate.testbench import read_testbench


@contextmanager
def room_for(size):
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_full_disk_names_the_file_and_keeps_the_old_one(tmp_path):
    write_text(file := tmp_path / "result.txt", "old")
    with pytest.raises(SystemExit) as stop, plain_errors(), room_for(10):
        write_text(file, "new" * 10)
    assert stop.value.code == f"error: {file}: File too large."
    assert list(tmp_path.iterdir()) == [file] and file.read_text() == "old"


def test_a_file_that_cannot_be_replaced_is_named_and_nothing_is_left(tmp_path):
    (target := tmp_path / "result").mkdir()
    with pytest.raises(OSError) as fault:
        write_text(target, "new")
    assert (fault.value.errno, fault.value.filename) == (errno.EISDIR, str(target))
    assert list(tmp_path.iterdir()) == [target]


def test_the_longest_name_can_be_written(tmp_path):
    write_text(file := tmp_path / ("a" * 255), "new")
    assert file.read_text() == "new"


def test_testbench_may_have_a_byte_order_mark(tmp_path):
    (clean := tmp_path / "testbench.json").write_bytes(sample(clean))
    (marked := tmp_path / "marked.json").write_text(clean.read_text() + "\r\n", encoding="utf-8-sig")
    assert read_testbench(marked) == read_testbench(clean)


def test_hpsv3_ignores_a_byte_order_mark_and_refuses_an_unfinished_download(tmp_path):
    rubric = read_rubric(build_hpsv3(tmp_path))
    (tmp_path / "rubric.txt").write_text(rubric, encoding="utf-8-sig", newline="\r\n")
    assert read_rubric(tmp_path) == rubric
    whole = (weights := tmp_path / MODELS["hpsv3"].weights).read_bytes()
    weights.write_bytes(whole[: len(whole) // 2].ljust(len(whole), b"\0"))
    with pytest.raises(DiscoError, match=r"HPSv3\.safetensors.*unfinished download"):
        load_quality("hpsv3", tmp_path, "cpu")


def test_a_compiled_models_lora_has_the_plain_names(tmp_path):
    tensors = {f"transformer._orig_mod.a.lora_{side}.weight": torch.ones(2, 2) for side in "AB"}
    save_file(tensors, file := tmp_path / "lora.safetensors")
    assert list(read_lora(file)) == ["a"]
    with pytest.raises(DiscoError, match="pickle"):
        read_lora(file.rename(file.with_suffix(".bin")))


def test_a_pack_may_be_in_capitals_and_hold_macos_side_files(tmp_path):
    for file in FACE_PACK.iterdir():
        shutil.copy(file, tmp_path / file.name.upper())
        (tmp_path / f"._{file.name}").write_bytes(b"\0\5\x16\7")
    assert find_pack(str(tmp_path)).embedder.name == "W600K_MBF.ONNX"


@pytest.mark.parametrize(("old", "new"), [(b"input.1", b"input.2"), (b"Relu", b"Relv")])
@pytest.mark.parametrize("engine", ["onnxruntime", "torch"])
def test_a_network_that_parses_but_cannot_run_is_named(tmp_path, engine, old, new):
    pack = find_pack(str(shutil.copytree(FACE_PACK, tmp_path / "pack")))
    content = pack.detector.read_bytes()
    pack.detector.write_bytes(content.replace(old, new, 1 if old == b"input.1" else -1))
    with pytest.raises(DiscoError, match=pack.detector.name):
        analyser.Analyser(pack, engine, "cpu")


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM bank",
        "UPDATE faces SET embedding = 'text'",
        "UPDATE faces SET embedding = x'0000803f'",
        f"UPDATE faces SET embedding = x'{np.full(4, np.nan, '<f4').tobytes().hex()}'",
    ],
)
def test_a_damaged_bank_is_named_and_left_alone(tmp_path, damage):
    sample(file := tmp_path / "bank.sqlite")
    with closing(sqlite3.connect(file)) as database, database:
        database.execute(damage)
    before = file.read_bytes()
    with pytest.raises(DiscoError, match=r"Cannot use the bank .*bank\.sqlite"):
        PARSERS[file.name][0](file)
    assert file.read_bytes() == before


def test_a_bank_on_a_full_disk_keeps_what_it_had(tmp_path):
    (faces,) = face_analyser()([group_picture([0, 1, 2])], "paper")
    bank = Bank(tmp_path / "bank.sqlite")
    bank.check(Held(b"first"), faces)
    with pytest.raises(DiscoError, match="Cannot use the bank"), room_for(1000):
        bank.check(Held(b"second"), faces, "all pictures")
    assert bank.check(Held(b"third"), faces, "nothing").size == 3


def test_a_picture_with_too_many_faces_is_named_and_the_rest_are_scored(tmp_path, monkeypatch):
    pictures = {"a.png": group_picture([0, 1]), "crowd.png": group_picture([0, 1, 2]), "z.png": group_picture([3, 4])}
    for name, picture in pictures.items():
        Image.fromarray(picture.numpy()).save(tmp_path / name)
    monkeypatch.setattr(analyser, "MOST_FACES", 2)
    summary = score(ScoreOptions(tmp_path, tmp_path / "scores", people=2, face_pack=str(FACE_PACK), mode="paper"))
    assert (summary["unreadable"], summary["faces"]) == (["crowd.png"], 4)
    assert "crowd.png: A picture holds 3 faces" in (tmp_path / "scores" / "images.jsonl").read_text()
