import contextlib
import json
import shutil
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from disco_core.errors import DiscoError
from training.common.labels import Label, read_labels, write_labels

pytestmark = pytest.mark.evaluation


def saved(folder):
    (folder / "pictures").mkdir(parents=True, exist_ok=True)
    reference, *pictures = paths = [folder.resolve() / "pictures" / name for name in ("é.png", "a.png", "b.png")]
    for path in paths:
        path.touch()
    critiques = ("Alike.", 'Not "alike",\u2028at all.')
    label = Label(
        "identity_consistency", "A man", 1, (reference,), tuple(pictures), critiques, (4.25, 1), 0, "model", "m"
    )
    chosen = replace(label, source="person", preferred=1, critiques=(None, "Alike."), scores=(None, None))
    write_labels(folder / "sets" / "labels.jsonl", labels := [label, chosen])
    return folder / "sets" / "labels.jsonl", labels


def test_labels_read_back_and_move_with_their_folder(tmp_path):
    path, labels = saved(tmp_path / "old")
    assert read_labels(path) == labels
    new = shutil.move(tmp_path / "old", tmp_path / "new")
    assert read_labels(new / "sets" / "labels.jsonl") == saved(new)[1]


def test_a_file_as_an_editor_saves_it_reads_alike(tmp_path):
    path, labels = saved(tmp_path)
    text = path.read_text("utf-8").replace("\n", "\r\n\r\n").replace('"model"', '"Model"').replace("4.25", '"4,25"')
    text = text.replace('"scores": [null, null], ', "").replace("[null,", '[" ",')
    path.write_bytes(text.replace('"aspect"', '"Aspect"').encode("utf-8-sig"))
    assert read_labels(path) == labels


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format_version": 2}, "is 2, and this release reads 1"),
        ({"aspect": "beauty"}, '"aspect": it must be .prompt_following'),
        ({"references": []}, 'needs "references"'),
        ({"references": "a.png"}, '"references": it must be a valid tuple'),
        ({"pictures": ["../pictures/a.png", "gone.png"]}, "no picture at .*gone.png"),
        ({"pictures": ["../pictures/a.png"] * 2}, "one picture twice"),
        ({"critiques": ["Fine.", 3]}, '"critiques" must be text'),
        ({"scores": [3]}, '"scores": a value is missing'),
        *[({"scores": [3, score]}, '"scores": it must be') for score in (0, 5.5, float("nan"), True)],
        *[({"preferred": value}, '"preferred": it must be') for value in (2, -1, 0.5, True, None)],
        ({"source": "human"}, '"source": it must be .model., .person. or .construction'),
    ],
)
def test_a_fault_is_named_with_its_file_and_line(tmp_path, change, cause):
    path, _ = saved(tmp_path)
    good = path.read_text("utf-8").split("\n")[0]
    path.write_text(f"{good}\n\n{json.dumps(json.loads(good) | change)}", "utf-8")
    with pytest.raises(DiscoError, match=rf"labels\.jsonl, line 3: .*{cause}"):
        read_labels(path)


@given(st.integers(0, 600), st.integers(0, 9), st.binary(max_size=6))
def test_a_damaged_file_gives_labels_or_a_plain_error(tmp_path_factory, place, lost, junk):
    path, _ = saved(tmp_path_factory.getbasetemp() / "damaged-labels")
    whole = path.read_bytes()
    path.write_bytes(whole[:place] + junk + whole[place + lost :])
    with contextlib.suppress(DiscoError):
        for label in read_labels(path):
            assert label.preferred in (0, 1) and all(score is None or 1 <= score <= 5 for score in label.scores)
