"""ADPO on a file of labelled pairs."""

import json
import shutil
from dataclasses import replace

import pytest
import torch
from PIL import Image
from support.runs import parts_of, rows, run

from disco_core.aspects import ASPECTS
from disco_core.errors import DiscoError
from disco_core.images import as_pil, read_picture
from training.common.labels import Label, write_labels
from training.config.schema import AdpoConfig
from training.mini import cast, story
from training.tasks.characters.labelled import read_couples


@pytest.fixture
def labelled(tmp_path):
    """Write labels, each as its aspect's number, its winner, its loser, and their scores."""
    prompt = cast.scenes("train", tmp_path)[1]
    torch.manual_seed(0)
    for index, scene in enumerate(story.draw(story.lesson(4)[0])):
        as_pil(scene).save(tmp_path / f"{index}.png")

    def labelled(*choices):
        references, labels = tuple(map(tmp_path.joinpath, prompt.references)), []
        for aspect, winner, loser, *scores in choices:
            pictures = (tmp_path / f"{loser}.png", tmp_path / f"{winner}.png")
            labels.append(
                Label(
                    ASPECTS[aspect],
                    prompt.prompt,
                    2,
                    references,
                    pictures,
                    ("No.", "Yes."),
                    scores[::-1],
                    1,
                    "person",
                    "me",
                )
            )
        write_labels(tmp_path / "train.jsonl", labels)
        return tmp_path / "train.jsonl"

    return labelled


def test_a_winner_loses_no_aspect_and_is_good_enough(labelled):
    file = labelled(
        (0, 0, 1, 5, 4), (1, 0, 1, 5, 4), (0, 0, 2, 5, 2), (1, 0, 2, 5, 2), (2, 2, 0, 4, 3), (0, 2, 3, 2, 1)
    )

    def couples(**settings):
        kept = read_couples(file, replace(AdpoConfig(), **settings)).kept
        return ["".join(path.stem for path in couple.pictures) for couple in kept]

    assert couples() == ["01"]
    assert couples(threshold=None) == ["01", "23"]
    assert couples(dominance=False, threshold=None) == ["01", "02", "23"]
    assert couples(aspects=("visual_quality",)) == ["20"]
    with pytest.raises(DiscoError, match=r"None of the 3 pairs .* Lower --adpo.threshold"):
        couples(threshold=3)


def test_a_run_learns_the_labelled_winner_from_its_pixels_and_notices_a_changed_image(labelled, tmp_path):
    options = f"mini-narrative --adpo.pairs {labelled((1, 2, 1, 5, 2))} --optimizer.updates 2 --checkpoints.minutes 0"
    trainer = parts_of(options, tmp_path / "run").trainer
    shown = trainer.source.policy.decode(trainer.source.groups(0, [0])[0].rollouts[0].final)
    assert (shown[0].float() - read_picture(tmp_path / "2.png")).abs().mean() < 1
    last = rows(run(tmp_path / "run", options))[-1]
    assert last["error_change/winner"] < last["error_change/loser"] and not (tmp_path / "run" / "candidates").exists()
    assert json.loads((tmp_path / "run" / "summary.json").read_text())["after"].keys() > set(ASPECTS)
    Image.new("RGB", (300, 200)).save(tmp_path / "1.png")
    with pytest.raises(DiscoError, match="the labelled pairs changed"):
        run(tmp_path / "run", f"{options} --epochs 4")
    shutil.copy(tmp_path / "train-119.png", trainer.source.pair(0).prompt.references[0])
    with pytest.raises(DiscoError, match="the training prompts changed"):
        run(tmp_path / "run", f"{options} --epochs 4")
