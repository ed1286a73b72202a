import os
import sqlite3
import subprocess
import sys
import weakref
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image
from support.assets import FACE_PACK, ROOT
from support.faces import group_picture

from disco_core.errors import DiscoError
from disco_core.files import file_sha256
from disco_core.fingerprints import model_id
from training.common.cache import Key, open_cache
from training.evaluate.options import ScoreOptions
from training.evaluate.score.entries import Entry
from training.evaluate.score.measure import CachedMetric, measure_all
from training.evaluate.score.metrics import face_metric

pytestmark = pytest.mark.evaluation


@pytest.fixture
def entries(tmp_path):
    for shade in range(40):
        Image.new("RGB", (4, 4), (shade,) * 3).save(tmp_path / f"{shade}.png")
    return [Entry(f"{shade}.png", tmp_path / f"{shade}.png", prompt="a") for shade in range(40)]


@pytest.fixture
def measured(tmp_path):
    def measured(entries, **instruments):
        with open_cache(tmp_path / "cache") as cache:
            return [each.values for each in measure_all(entries, instruments, cache)]

    return measured


def shade_meter(seen, stop_at=None):
    def read(pictures, known):
        shades = [float(picture[0, 0, 0]) for picture in pictures]
        if stop_at in shades:
            raise KeyboardInterrupt
        seen.extend(shades)
        return shades

    return CachedMetric(read, {"weights": "a"}, question=lambda entry: entry.prompt)


def test_only_what_changed_is_measured_again(entries, measured):
    meter = shade_meter(seen := [])
    assert measured(entries, shade=meter) == [{"shade": shade} for shade in range(40)]
    seen.clear()
    entries[0] = replace(entries[0], path=entries[0].path.rename(entries[0].path.with_name("renamed.png")))
    Image.new("RGB", (4, 4), (99,) * 3).save(entries[1].path)
    entries[2] = replace(entries[2], prompt="b")
    assert [each["shade"] for each in measured(entries, shade=meter)] == [0, 99, *range(2, 40)]
    assert seen == [99, 2]
    for other in (replace(meter, model={"weights": "b"}), replace(meter, runtime={"device": "b"})):
        seen.clear()
        measured(entries, shade=other)
        assert len(seen) == 40


def test_a_new_instrument_sees_kept_values_and_measures_alone(entries, measured):
    meter = shade_meter(seen := [])
    measured(entries, shade=meter)
    words = CachedMetric(lambda pictures, known: [f"{each.values['shade']:.0f}" for each in known], {})
    assert measured(entries, shade=meter, words=words)[7] == {"shade": 7, "words": "7"}
    assert len(seen) == 40


def test_an_interrupted_run_goes_on_where_it_stopped(entries, measured):
    with pytest.raises(KeyboardInterrupt):
        measured(entries, shade=shade_meter(seen := [], stop_at=20))
    assert len(seen) == 16
    measured(entries, shade=shade_meter(seen))
    assert seen == list(range(40))


KILLED_WHILE_WRITING = """
import os, pathlib, sys
from training.common.cache import Key, open_cache
with open_cache(pathlib.Path(sys.argv[1])) as cache:
    cache.put([(Key("kept", "", ""), b"value")])
    cache._database.execute("INSERT INTO measurements VALUES ('lost', '', '', zeroblob(1e7))")
    os._exit(9)
"""


def test_a_kill_during_a_write_loses_that_write_alone(tmp_path):
    assert subprocess.run([sys.executable, "-c", KILLED_WHILE_WRITING, tmp_path / "cache"], cwd=ROOT).returncode == 9
    assert (tmp_path / "cache-journal").exists()
    with open_cache(tmp_path / "cache") as cache:
        assert (cache.get(Key("kept", "", "")), cache.get(Key("lost", "", ""))) == (b"value", None)
    assert os.name == "nt" or (tmp_path / "cache").stat().st_mode & 0o077 == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [("PRAGMA user_version = 7", "format version 7"), ("PRAGMA application_id = 0", "not a cache"), ("", "Cannot use")],
)
def test_a_file_that_is_not_this_release_s_cache_is_refused_and_kept(tmp_path, measured, change, message):
    measured([])
    with closing(sqlite3.connect(tmp_path / "cache")) as database:
        database.execute(change)
    if not change:
        (tmp_path / "cache").write_text("my notes " * 100)
    before = (tmp_path / "cache").read_bytes()
    with pytest.raises(DiscoError, match=message):
        measured([])
    assert (tmp_path / "cache").read_bytes() == before


def test_faces_come_back_exactly_and_only_for_the_same_settings(tmp_path, measured):
    entries = [Entry(name, tmp_path / name) for name in ("two.png", "none.png")]
    for entry, players in zip(entries, [[0, 1], []], strict=True):
        Image.fromarray(group_picture(players).numpy()).save(entry.path)

    def faces(**changes):
        options = ScoreOptions(tmp_path, tmp_path, **{"mode": "paper"} | changes)
        return [vars(each["faces"]) for each in measured(entries, faces=face_metric(str(FACE_PACK), options))]

    np.testing.assert_equal(faces(), kept := faces())
    assert [each["embeddings"].shape for each in kept] == [(2, 512), (0, 512)]
    assert len(faces(min_face_size=400)[0]["boxes"]) == 0 and faces(mode="thorough")[0]["mode"] == "thorough"


def test_pictures_are_let_go_once_measured(entries, measured):
    seen, held = [], []

    def count_held(pictures, known):
        seen.extend(map(weakref.ref, pictures))
        held.append(sum(reference() is not None for reference in seen))
        return [0] * len(pictures)

    measured(entries, nothing=CachedMetric(count_held, {}))
    assert len(seen) == 40 and max(held) <= 16


def test_a_large_model_is_hashed_once_and_again_when_it_changes(tmp_path, monkeypatch):
    hashed = []
    monkeypatch.setattr("huggingface_hub.cached_assets_path", lambda *_: tmp_path)
    monkeypatch.setattr("disco_core.fingerprints._LARGE_FILE", 1)
    monkeypatch.setattr("disco_core.fingerprints.file_sha256", lambda file: hashed.append(file) or file_sha256(file))
    (tmp_path / "model.safetensors").write_bytes(b"one")
    first = model_id("judge", tmp_path)
    assert (model_id("judge", tmp_path), len(hashed)) == (first, 1)
    (tmp_path / "model.safetensors").write_bytes(b"other")
    assert model_id("judge", tmp_path) != first
