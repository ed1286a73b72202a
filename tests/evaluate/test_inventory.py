from pathlib import Path

import pytest

from disco_core.errors import DiscoError
from training.common.paths import find_pictures, original, printable
from training.evaluate.score.entries import match_prompts
from training.prompts import Prompt

pytestmark = pytest.mark.evaluation

FOLDER = Path("pictures").absolute()


def matched(present, named):
    """(file, whether it is there) for prompts that name these files, or None for no file."""
    prompts = [Prompt(f"prompt {index}", index + 1, file) for index, file in enumerate(named)]
    entries = match_prompts(FOLDER, {file: FOLDER / file for file in present}, prompts)
    return [(entry.file, entry.path is not None) for entry in entries]


def test_sub_folders_are_searched_once_and_hidden_files_are_not(tmp_path):
    for file in ["b.PNG", "a/c.jpg", "phone.heic", "notes.txt", "._b.PNG", ".cache/d.png"]:
        (tmp_path / file).parent.mkdir(exist_ok=True)
        (tmp_path / file).touch()
    (tmp_path / "a" / "up").symlink_to(tmp_path)
    assert list(find_pictures(tmp_path)) == ["a/c.jpg", "b.PNG", "phone.heic"]


def test_a_name_that_is_not_utf_8_can_be_written_down_and_found_again():
    name = b"caf\xe9.png".decode(errors="surrogateescape")
    assert printable(name).isascii() and original(printable(name)) == name


def test_a_folder_without_pictures_is_refused(tmp_path):
    with pytest.raises(DiscoError, match="holds no pictures"):
        find_pictures(tmp_path)
    with pytest.raises(DiscoError, match="is not a folder"):
        find_pictures(tmp_path / "absent")


@pytest.mark.parametrize("name", ["a/é.png", ".\\a\\é.png", "A/É.PNG", "a/e\u0301.png", f"{FOLDER}/a/é.png"])
def test_a_file_is_matched_however_its_name_is_spelled(name):
    assert matched(["a/é.png", "b.png"], [name, "../c.png"]) == [("a/é.png", True), ("../c.png", False)]


@pytest.mark.parametrize(
    ("present", "expected"),
    [
        (["0.png", "1.jpg", "2.png"], [("0.png", True), ("1.jpg", True), ("2.png", True)]),
        (["3.png", "1.png", "2.png"], [("1.png", True), ("2.png", True), ("3.png", True)]),
        (["a/000.png", "a/002.png"], [("a/000.png", True), ("a/001.png", False), ("a/002.png", True)]),
    ],
)
def test_numbered_pictures_follow_the_order_of_the_prompts(present, expected):
    assert matched(present, [None] * 3) == expected


def test_a_lone_prompt_is_every_picture_s():
    assert matched(["a.png", "b.png"], [None]) == [("a.png", True), ("b.png", True)]


@pytest.mark.parametrize(
    ("present", "named", "message"),
    [
        (["a.png", "b.png"], [None, None], "Cannot tell which prompt a.png"),
        (["a/0.png", "b/1.png"], [None, None], "Cannot tell which prompt b/1.png"),
        (["1.png", "2.png"], [None] * 3, "could count from 0 or from 1"),
        (["0.png", "2.png"], [None, None], "do not fit 2 prompts"),
        (["0.png", "00.jpg"], [None, None], "same number"),
        (["a.png", "b.png"], ["a.png", None], "Give all or none"),
        (["a.png"], ["a.png", "./a.png"], "More than one prompt names a.png"),
        (["ab.png", "AB.png"], ["Ab.png"], "could be ab.png or AB.png"),
        (["a.png"], ["out/a.png"], "they name out/a.png, and it holds a.png"),
    ],
)
def test_an_unclear_match_is_refused(present, named, message):
    with pytest.raises(DiscoError, match=message):
        matched(present, named)


def test_a_link_to_a_sibling_counts_once_and_a_folder_past_the_limit_is_refused(tmp_path, monkeypatch):
    for name in ("b/0.png", "b/1.png", "c/0.png"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "a").symlink_to(tmp_path / "b")
    (tmp_path / "b" / "other").symlink_to(tmp_path / "c")
    assert list(find_pictures(tmp_path)) == ["b/0.png", "b/1.png", "c/0.png"]
    monkeypatch.setattr("training.common.paths.MOST_IN_A_FOLDER", 2)
    with pytest.raises(DiscoError, match="limit of 2 pictures"):
        find_pictures(tmp_path)
