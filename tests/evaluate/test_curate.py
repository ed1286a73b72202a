"""From a folder to a delivery, on the cartoons, whose analyser is cheap."""

import csv
import errno
import json
import os
import shutil
from itertools import combinations
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import ImageOps
from playwright.sync_api import expect, sync_playwright
from support.assets import FACE_PACK
from support.faces import group_picture

from disco_core.errors import DiscoError
from disco_core.images import as_pil
from training.curate import bank as bank_commands
from training.curate.__main__ import main
from training.curate.independent_set import Conflicts, choose
from training.evaluate.__main__ import main as evaluate

pytestmark = pytest.mark.evaluation

# Taken in order, a.png would shut out both b.png and c.png.
BATCH = {"a.png": [0, 1], "b.png": [0, 2], "in/c.png": [1, 3], "clones.png": [4, 4], "lone.png": [5], "=d.png": [6, 7]}


@pytest.fixture
def draw(tmp_path, cartoon, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def draw(folder, groups):
        for name, members in groups.items():
            (file := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
            cartoon(members).save(file)
            file.with_suffix(".txt").write_text("Two people")

    return draw


def curate(folder="batch", output="out", *options, pack="mini"):
    main([folder, "--output", output, "--face-pack", str(pack), *options])
    with Path(output, "manifest.csv").open(encoding="utf-8", newline="") as manifest:
        return {row["file"].removeprefix("./"): row for row in csv.DictReader(manifest)}


def kept(manifest):
    return {file for file, row in manifest.items() if row["kept"] == "true"}


def files_in(folder, pattern="*"):
    return {
        path.relative_to(folder).as_posix(): path.read_bytes() for path in Path(folder).rglob(pattern) if path.is_file()
    }


def banked(capsys):
    capsys.readouterr()
    bank_commands.main(["show", "bank.sqlite"])
    return {line.split()[1].strip("(,"): line.split()[0] for line in capsys.readouterr().out.splitlines()[:-1]}


def decide(**decisions):
    hashes = {row["file"]: row["sha256"] for row in csv.DictReader(Path("out/manifest.csv").read_text().splitlines())}
    pictures = [
        {"file": f"{name}.png", "sha256": hashes[f"{name}.png"], "keep": keep} for name, keep in decisions.items()
    ]
    Path("out/decisions.json").write_text(
        json.dumps({"format": "disco-decisions", "format_version": 1, "pictures": pictures})
    )


@given(st.integers(0, 2**32), st.integers(0, 40), st.floats(0, 1))
def test_the_choice_has_no_conflict_no_room_left_and_no_fewer_than_first_come(seed, size, density):
    rng = np.random.default_rng(seed)
    edges = np.triu(rng.random((size, size)) < density**2, 1)
    conflicts, edges = Conflicts(size), edges | edges.T
    conflicts.add(*np.nonzero(np.triu(edges) | np.eye(size, dtype=bool)))
    first_come = []
    for image in range(size):
        first_come += [image] * (not edges[image, first_come].any())
    chosen = choose(conflicts)
    assert not edges[chosen][:, chosen].any() and edges[~chosen][:, chosen].any(axis=1).all()
    assert chosen.sum() >= len(first_come)
    assert np.flatnonzero(choose(conflicts, earlier=first_come)).tolist() == first_come
    assert choose(conflicts, forced=range(size // 2))[: size // 2].all()


def test_a_delivery_has_the_most_pictures_their_captions_and_a_reason_for_the_rest(draw, tmp_path, monkeypatch):
    draw("batch", BATCH)
    Path("batch/broken.png").write_text("not a picture")
    shutil.copy("batch/b.png", "batch/twin.png")
    before, manifest = files_in("batch"), curate(str(tmp_path / "batch"), str(tmp_path / "out"))
    assert kept(manifest) == {"b.png", "in/c.png", "=d.png"} and manifest["=d.png"]["file"] == "./=d.png"
    assert files_in("out", "*.png") == {name: before[name] for name in kept(manifest)} and files_in("batch") == before
    assert Path("out/in/c.txt").read_text() == "Two people\n"
    assert (manifest["a.png"]["matched"], manifest["twin.png"]["reason"]) in [
        (m, "It is a copy of b.png.") for m in ("b.png", "in/c.png")
    ]
    causes = {"clones.png": "same person", "lone.png": "1 too few", "broken.png": "Cannot read broken.png"}
    assert all(cause in manifest[file]["reason"] for file, cause in causes.items())
    assert not any(str(tmp_path).encode() in content or b"SQLite" in content for content in files_in("out").values())

    monkeypatch.setattr("training.scorers.find_faces", None)
    Path("out/b.txt").write_text("My own caption")
    assert curate() == manifest and Path("out/b.txt").read_text() == "My own caption"


def test_resized_recompressed_and_mirrored_copies_are_named_and_the_largest_is_kept(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("batch").mkdir()
    picture = as_pil(group_picture([0, 1]))
    picture.resize((picture.width * 3 // 4, picture.height * 3 // 4)).save("batch/a-small.jpg", quality=70)
    picture.save("batch/b-whole.png")
    ImageOps.mirror(picture).save("batch/c-mirrored.webp")
    as_pil(group_picture([0, 2])).save("batch/d-other.png")
    manifest = curate(pack=FACE_PACK)
    assert [row["reason"][:12] for row in manifest.values()] == ["It is a copy", "", "It is a copy", "Face 1 match"]
    evaluate(["score", "batch", "--face-pack", str(FACE_PACK), "--output", "scores"])
    rows = map(json.loads, Path("scores/images.jsonl").read_text().splitlines())
    assert [row["copy_of"] for row in rows] == [None, "a-small.jpg", "a-small.jpg", None]


def test_a_bank_carries_faces_to_the_next_delivery_and_follows_the_review(draw, capsys):
    draw("batch", BATCH)
    draw("next", {"e.png": [2, 8], "f.png": [9, 10]})
    shutil.copy("batch/in/c.png", "next/again.png")
    first = curate("batch", "out", "--bank", "bank.sqlite")
    assert curate("batch", "out", "--bank", "bank.sqlite") == first
    second = curate("next", "later", "--bank", "bank.sqlite")
    assert {file: row["matched"] for file, row in second.items()} == {
        "again.png": "in/c.png",
        "e.png": "b.png",
        "f.png": "",
    }
    decide(b=False, clones=True)
    assert kept(curate("batch", "out", "--bank", "bank.sqlite")) == {"clones.png", "in/c.png", "=d.png"}
    assert not {"b.png", "b.txt"} & files_in("out").keys()
    held = banked(capsys)
    assert held.keys() == {"out/clones.png", "out/in/c.png", "out/=d.png", "later/f.png"}

    bank_commands.main(["match", "bank.sqlite", "next/again.png", "--face-pack", "mini"])
    assert f"Face 2 was used in picture {held['out/in/c.png']} (out/in/c.png" in capsys.readouterr().out
    bank_commands.main(["forget", "bank.sqlite", held["out/in/c.png"]])
    assert kept(curate("next", "later", "--bank", "bank.sqlite")) == {"again.png", "e.png", "f.png"}
    with pytest.raises(DiscoError, match="Nothing was erased"):
        bank_commands.main(["erase", "bank.sqlite"])
    bank_commands.main(["erase", "bank.sqlite", "--yes"])
    assert banked(capsys) == {}


def test_a_full_disk_at_any_write_leaves_the_bank_behind_the_delivery_and_a_rerun_finishes_it(
    draw, monkeypatch, capsys
):
    draw("batch", BATCH)
    expected, sync = curate("batch", "whole"), os.fsync
    for room in range(9):
        shutil.rmtree("out", ignore_errors=True)
        Path("bank.sqlite").unlink(missing_ok=True)
        writes = iter(range(room))

        def full(file, writes=writes):
            if next(writes, None) is None:
                raise OSError(errno.ENOSPC, "No space left on device")

        monkeypatch.setattr(os, "fsync", full)
        with pytest.raises(OSError, match="No space"):
            curate("batch", "out", "--bank", "bank.sqlite")
        assert all(Path(name).exists() for name in banked(capsys)) and not Path("out/manifest.csv").exists()
        monkeypatch.setattr(os, "fsync", sync)
        assert curate("batch", "out", "--bank", "bank.sqlite") == expected and len(banked(capsys)) == 3
        assert files_in("out", "*.[pt][nx][gt]") == files_in("whole", "*.[pt][nx][gt]")


def test_nothing_of_the_users_is_overwritten(draw):
    draw("batch", BATCH)
    draw("next", {"b.png": [9, 10]})
    curate()
    before = files_in("out")
    refusals = {
        ("batch", "batch/out"): "lie apart",
        ("batch", "next"): "not written by this command",
        ("batch", "out", "--bank", "out/bank.sqlite"): "keep it outside",
        ("next", "out"): "3 pictures that are not in FOLDER",
        ("batch", "out", "--decisions", "batch/a.txt"): "not a file of decisions",
    }
    for arguments, cause in refusals.items():
        with pytest.raises(DiscoError, match=cause):
            curate(*arguments)
    assert files_in("out") == before


def test_a_rerun_stops_before_it_removes_an_edit_and_leaves_a_retouched_picture(draw):
    draw("batch", BATCH)
    curate()
    Path("out/b.txt").write_text("My own caption")
    Path("out/in/c.png").write_text("retouched")
    curate()
    before = files_in("out")
    with pytest.raises(DiscoError, match="2 files that were edited"):
        curate("batch", "out", "--people", "3")
    assert files_in("out") == before and before["in/c.png"] == b"retouched"


def test_a_rejection_takes_copies_along_and_repeats_kept_in_review_are_named(draw):
    draw("batch", {"a.png": [0, 1], "twin.png": [0, 1], "b.png": [2, 3], "c.png": [3, 4]})
    curate()
    decide(a=False, b=True, c=True)
    assert {file: (row["kept"], row["matched"]) for file, row in curate().items()} == {
        "a.png": ("false", ""),
        "b.png": ("true", "c.png"),
        "c.png": ("true", "b.png"),
        "twin.png": ("false", "a.png"),
    }


def test_a_later_delivery_takes_nothing_from_an_earlier_and_a_retouched_picture_replaces_itself(draw, capsys):
    draw("first", {"a.png": [0, 1], "b.png": [2, 3]})
    draw("batch", {"c.png": [1, 4]})
    curate("first", "client", "--bank", "bank.sqlite")
    assert "client" not in str(curate("batch", "out", "--bank", "bank.sqlite"))
    decide(c=True)
    curate("batch", "out", "--bank", "bank.sqlite")
    draw("first", {"b.png": [2, 5]})
    Path("client/b.png").unlink()
    assert kept(curate("first", "client", "--bank", "bank.sqlite")) == {"a.png", "b.png"}
    assert len(banked(capsys)) == 3


def test_a_decision_on_the_page_reaches_the_next_run(draw, monkeypatch):
    markup = '"><img src=x onerror=alert(1)>.png'
    draw("batch", BATCH | {markup: [8, 9]} | {f"z{a}-{b}.png": [a, b] for a, b in combinations(range(10, 25), 2)})
    curate()
    with sync_playwright() as playwright:
        page, errors = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page(), []
        page.on("pageerror", errors.append)
        page.on("dialog", errors.append)
        page.goto(Path("out/review.html").absolute().as_uri())
        tiles = page.locator(".sheet > figure")
        expect(tiles.first).to_contain_text(markup)
        page.get_by_role("button", name="Next").click()
        expect(tiles).to_have_count(112 - 96)
        expect(tiles.last.locator("img")).to_have_js_property("naturalWidth", 144)
        page.get_by_role("button", name="Repeat").click()
        page.keyboard.press("e")
        expect(page.locator("dialog .matches")).to_contain_text(["1.00 b.png", "1.00 in/c.png"])
        page.keyboard.press("k")
        page.get_by_role("button", name="Close").click()
        page.reload()
        tiles.filter(has_text="=d.png").get_by_role("button", name="Reject").click()
        with page.expect_download() as download:
            page.get_by_role("button", name="Save 2 decisions").click()
        download.value.save_as("saved.json")
    assert errors == []
    for options in (["--decisions", "saved.json"], []):
        assert {file for file in kept(curate("batch", "out", *options)) if file[0] != "z"} == {"a.png", markup}
