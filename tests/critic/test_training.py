import json
import math
import pickle
import shutil
import subprocess
import sys
from dataclasses import replace
from itertools import permutations

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from safetensors.torch import load_file, save_file
from support.assets import FACE_PACK, OPENCV_PACK
from support.critic import tiny_critic, tiny_vlm
from support.faces import group_picture
from support.quality import build_hpsv2

from disco_core.aspects import Scene
from disco_core.critic import check_critic, load_critic
from disco_core.critic.comparison import Comparison
from disco_core.critic.folder import CARD, DETECTOR, TRAINED_ON, WEIGHTS
from disco_core.errors import DiscoError, DownloadFailed
from training.common.labels import Label, read_labels, write_labels
from training.critic.accuracy import agreement, measure_accuracy
from training.critic.comparison import find_detector
from training.critic.loss import PairEncoder, PairLoss
from training.critic.options import AccuracyOptions, TrainOptions
from training.critic.train import train
from training.mini.cast import scenes


def saved(path, pixels):
    path.parent.mkdir(exist_ok=True)
    Image.fromarray(pixels.numpy()).save(path)
    return path


def labelled(aspect, better, worse, preferred=0, references=()):
    order = 1 - 2 * preferred
    sides = [(better, worse)[::order], ("lit", "too dark")[::order], (5.0, 1.0)[::order]]
    return Label(aspect, "one person", 1, references, *sides, preferred, "construction", "test")


def bright_beats_dark(folder, pairs, seed):
    generator = torch.Generator().manual_seed(seed)

    def noise(name, least):
        return saved(folder / name, torch.randint(least, least + 90, (56, 56, 3), generator=generator).byte())

    labels = [
        labelled("visual_quality", noise(f"{at}a.png", 160), noise(f"{at}b.png", 0), at % 2) for at in range(pairs)
    ]
    write_labels(folder / "labels.jsonl", labels)
    return folder / "labels.jsonl"


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    """The options of a critic that has been trained."""
    folder = tmp_path_factory.mktemp("training")
    labels, base = bright_beats_dark(folder / "pairs", 24, 0), str(tiny_vlm(folder / "vlm"))
    options = TrainOptions(labels, folder / "critic", base, 56, 4, 0.02, 2, 0.7, 2, "float32", checkpoint_steps=5)
    train(options)
    return options


def kept_beats_swapped(folder, people):
    def shown(name, size):
        return {each: saved(folder / f"{name}{each}.png", group_picture([each], 128, 160, size)) for each in people}

    references, pictures = shown("reference", 120), shown("scene", 96)
    labels = [
        labelled("identity_consistency", pictures[one], pictures[other], 1 - one % 2, (references[one],))
        for one, other in permutations(people, 2)
    ]
    write_labels(folder / "labels.jsonl", labels)
    return folder / "labels.jsonl"


@pytest.fixture(scope="module")
def comparing(finished, tmp_path_factory):
    """The options of a trained critic that compares faces. Its face pack is gone."""
    folder = tmp_path_factory.mktemp("comparing")
    labels, pack = kept_beats_swapped(folder / "pairs", range(5)), shutil.copytree(OPENCV_PACK, folder / "pack")
    options = replace(finished, labels=labels, output=folder / "critic", epochs=1, learning_rate=1e-3)
    train(replace(options, face_pack=str(pack)))
    shutil.rmtree(pack)
    return options


def accuracy(labels, critic, **options):
    return measure_accuracy(AccuracyOptions(labels, critic, **{"face_pack": "none", "quality": "none"} | options))


def assert_same_weights(one, other, tolerance=0.0):
    torch.testing.assert_close(load_file(one / WEIGHTS), load_file(other / WEIGHTS), atol=tolerance, rtol=0)


def test_the_loss_is_the_stock_language_loss_plus_bradley_terry(finished, tmp_path):
    critic, label = load_critic(tiny_critic(tmp_path), "cpu"), read_labels(finished.labels)[1]
    batch = PairEncoder(critic.conversation, critic.card.questions)([label])
    surprise, tokens, readings = 0.0, 0, []
    for row, text in enumerate(["lit", "too dark"]):  # the preferred one first, though the label has it second
        inputs = {name: value.chunk(2)[row] for name, value in batch["inputs"].items()}
        reply = torch.tensor([[*critic.conversation.encode(text), critic.conversation.end]])
        whole = torch.cat([inputs["input_ids"], reply], dim=1)
        inputs |= {"input_ids": whole, "attention_mask": torch.ones_like(whole)}
        inputs["mm_token_type_ids"] = (whole == critic.model.config.image_token_id).int()
        targets = whole.masked_fill(torch.arange(whole.shape[1]) < whole.shape[1] - reply.shape[1], -100)
        output = critic.model(**inputs, labels=targets, output_hidden_states=True)
        surprise, tokens = surprise + float(output.loss) * reply.shape[1], tokens + reply.shape[1]
        readings.append((output.hidden_states[-1][0, [-reply.shape[1] - 1, -2]] * critic.adapter.head[2]).sum(dim=1))
    ranking = sum(math.log(1 + math.exp(-gap)) for gap in readings[0] - readings[1]) / 2
    assert float(PairLoss(critic, 0.7)(**batch)["loss"]) == pytest.approx(surprise / tokens + 0.7 * ranking, rel=1e-4)


def test_a_trained_critic_writes_the_critiques_and_ranks_new_pictures(finished, tmp_path, capsys):
    labels = bright_beats_dark(tmp_path, 6, 1)  # none is about identity, so no face pack is looked for
    result = accuracy(labels, finished.output, output=tmp_path / "result.json", face_pack="absent")
    assert result["accuracy"]["visual_quality"]["critic"]["value"] == 100
    assert [pair["critiques"] for pair in result["pairs"][:2]] == [["lit", "too dark"], ["too dark", "lit"]]
    assert "100.0 (54.1 to 100.0)" in capsys.readouterr().out
    assert json.loads((tmp_path / "result.json").read_bytes()) == result
    assert {path.name for path in finished.output.iterdir()} == {".base", CARD, WEIGHTS, TRAINED_ON}


def test_pictures_with_the_same_critique_are_still_ranked(finished, tmp_path):
    critic = load_critic(finished.output, "cpu")
    for label in read_labels(bright_beats_dark(tmp_path, 4, 1)):
        batch = PairEncoder(critic.conversation, critic.card.questions)([replace(label, critiques=("lit", "lit"))])
        _, states = critic.follow(batch["inputs"], batch["replies"], batch["compared"])
        better, worse = critic.adapter.read(
            label.aspect, states, torch.tensor([batch["replies"].shape[1]] * 2), batch["compared"]
        )
        assert better.mean() > worse.mean()


@pytest.mark.parametrize("critiques", [(None, None), (None, "lit")])
def test_a_missing_critique_teaches_no_words_and_the_pair_still_teaches_the_ranking(finished, critiques):
    critic, label = load_critic(finished.output, "cpu"), read_labels(finished.labels)[0]
    encode, loss = PairEncoder(critic.conversation, critic.card.questions), PairLoss(critic, 0.7)
    total = loss(**encode([replace(label, critiques=critiques)]))["loss"]
    loss(**encode([label]))
    (words, before, after), whole = (terms.tolist() for terms in loss.terms)
    assert before == pytest.approx(whole[1], rel=1e-3) and math.isnan(after)
    assert math.isnan(words) == (not any(critiques))
    assert float(total) == pytest.approx((words if any(critiques) else 0) + 0.7 * before)


def test_a_stopped_training_resumes_to_the_same_weights_and_only_with_its_settings(finished, tmp_path, monkeypatch):
    options = replace(finished, output=tmp_path / "critic", gradient_checkpointing=True)
    forward, passes = PairLoss.forward, []

    def stopping(self, aspect, inputs, replies, compared):
        if len(passes) == 34:
            passes.append(None)
            raise KeyboardInterrupt
        passes.append(aspect)
        return forward(self, aspect, inputs, replies, compared)

    monkeypatch.setattr(PairLoss, "forward", stopping)
    with pytest.raises(KeyboardInterrupt):
        train(options)
    assert not options.output.exists()
    (tmp_path / "critic.unfinished" / "checkpoint-15" / "trainer_state.json").write_text("{")  # killed while saving
    with pytest.raises(DiscoError, match="rank: was 4, now 8"):
        train(replace(options, rank=8))
    monkeypatch.setattr("training.critic.train.find_detector", lambda *_: FACE_PACK / "scrfd_500m_bnkps.onnx")
    with pytest.raises(DiscoError, match="face detector: was none"):
        train(options)
    record = tmp_path / "critic.unfinished" / "training.json"  # as the first release wrote it
    record.write_text(record.read_text().replace('"face detector": "none",', ""))
    train(options)
    assert len(passes) == 35 + 2 * (24 - 10)
    assert_same_weights(options.output, finished.output)
    assert [path.name for path in tmp_path.iterdir()] == ["critic"]


def test_the_collator_can_be_sent_to_the_loader_workers_that_a_gpu_run_starts(finished, tmp_path):
    critic, labels = load_critic(tiny_critic(tmp_path), "cpu"), read_labels(finished.labels)[:1]
    encoder = PairEncoder(critic.conversation, critic.card.questions, {labels[0]: [1.0, 2.0]})
    sent, sent_labels = pickle.loads(pickle.dumps((encoder, labels)))
    ours, theirs = encoder(labels), sent(sent_labels)
    assert ours.pop("aspect") == theirs.pop("aspect")
    torch.testing.assert_close(ours, theirs)


@pytest.mark.slow
def test_two_ranks_learn_what_one_does(comparing, tmp_path):
    arguments = [comparing.labels, "--output", tmp_path / "two", "--base", comparing.base, "--gpus", "2"]
    arguments += ["--rank", "4", "--learning-rate", "1e-3", "--pairs-per-step", "2", "--precision", "float32"]
    arguments += ["--size", "56", "--face-pack", OPENCV_PACK]
    subprocess.run([sys.executable, "-m", "training.critic", "train", *arguments], check=True)
    assert_same_weights(comparing.output, tmp_path / "two", 1e-3)


def test_a_critic_that_compares_faces_knows_new_people(comparing, tmp_path):
    result = accuracy(kept_beats_swapped(tmp_path, range(5, 9)), comparing.output, untrained=False)
    assert min(result["accuracy"]["identity_consistency"][name]["value"] for name in ("critic", "comparison")) > 90


def test_the_comparison_steers_the_critique_and_abstains_without_a_reference_face(comparing):
    critic, aspect = load_critic(comparing.output, "cpu"), "identity_consistency"
    face, nobody = group_picture([0], 128, 160, 120), group_picture([], 128, 160)
    kept, lost, unknown = (
        critic.compare(aspect, Scene(picture, "one", [reference]))
        for picture, reference in [(face, face), (nobody, face), (face, nobody)]
    )
    assert kept > unknown == 0 and kept > lost
    label = read_labels(comparing.labels)[0]
    batch = PairEncoder(critic.conversation, critic.card.questions, {label: [-5.0, 5.0]})([label])
    assert label.preferred == 1 and batch["compared"].tolist() == [5, -5]
    logits, _ = critic.follow(batch["inputs"], batch["replies"], batch["compared"])
    unsteered, _ = critic.follow(batch["inputs"], batch["replies"], torch.zeros(2))
    lit = critic.conversation.encode("lit")[0]
    assert (logits - unsteered)[:, 0, lit].sign().tolist() == [1, -1]


@pytest.mark.parametrize(("faces", "cues"), [([1, 2, 0], [1, 0, 0]), ([0, 0], [0.5, 1, 0]), ([1], [0.5, 0, 0.5])])
def test_the_cues_of_two_characters_of_twins_and_of_one_left_out(faces, cues):
    assert Comparison(3).cues(torch.eye(3)[:2], torch.eye(3)[faces]).tolist() == cues


def test_the_detector_is_part_of_the_critic(comparing, tmp_path):
    copy = shutil.copytree(comparing.output, tmp_path / "copy")
    shutil.copyfile(FACE_PACK / "scrfd_500m_bnkps.onnx", copy / DETECTOR)
    assert check_critic(copy) != check_critic(comparing.output)
    (copy / DETECTOR).unlink()
    with pytest.raises(DiscoError, match=f"{DETECTOR} is missing"):
        check_critic(copy)


def test_without_a_network_only_labels_that_need_the_detector_are_refused(finished, comparing, tmp_path, monkeypatch):
    def offline(_):
        raise DownloadFailed("No network.")

    monkeypatch.setattr("training.critic.comparison.find_pack", offline)
    monkeypatch.setattr("training.critic.comparison.installed_packs", lambda: ["mine"])
    with pytest.raises(DiscoError, match=r"20 pairs. No network.\n.*--face-pack mine, .*--face-pack none"):
        train(replace(comparing, output=tmp_path / "critic"))
    assert not any(tmp_path.iterdir())
    labels = read_labels(comparing.labels)
    assert find_detector("none", labels) is find_detector("opencv", labels[1:] + read_labels(finished.labels)) is None


def test_nothing_of_the_users_is_overwritten(finished, tmp_path):
    with pytest.raises(DiscoError, match="never overwritten"):
        train(finished)
    saved(tmp_path / "new.unfinished" / "mine.png", torch.zeros(4, 4, 3).byte())
    with pytest.raises(DiscoError, match="unfinished already holds mine"):
        train(replace(finished, output=tmp_path / "new"))
    with pytest.raises(DiscoError, match="already exists"):
        accuracy(finished.labels, finished.output, output=finished.labels)


def test_pictures_that_were_trained_on_are_left_out_under_any_name(finished, tmp_path, capsys):
    with pytest.raises(DiscoError, match="all 24 pairs have a picture"):
        accuracy(finished.labels, finished.output)
    labels = bright_beats_dark(tmp_path, 2, 1)
    Image.open(finished.labels.with_name("3a.png")).save(tmp_path / "0a.png", compress_level=0)
    assert accuracy(labels, finished.output, untrained=False)["accuracy"]["visual_quality"]["pairs"] == 1
    assert "Left out: 1 of 2 pairs" in capsys.readouterr().out


def test_arcface_hps_and_the_untrained_model_stand_beside_the_critic(tmp_path):
    critic = tiny_critic(tmp_path / "critic")
    (critic / TRAINED_ON).touch()
    shown = {"reference": [0], "kept": [2, 0], "swapped": [2, 1], "nobody": []}
    reference, kept, swapped, nobody = (
        saved(tmp_path / f"{name}.png", group_picture(people, 128, 320)) for name, people in shown.items()
    )
    labels = [labelled("identity_consistency", kept, swapped, 1, (each,)) for each in (reference, nobody)]
    write_labels(tmp_path / "labels.jsonl", [*labels, labelled("prompt_following", kept, nobody)])
    options = {"face_pack": str(FACE_PACK), "quality": "hpsv2.1", "quality_folder": build_hpsv2(tmp_path / "hps")}
    result = accuracy(tmp_path / "labels.jsonl", critic, **options)
    assert list(result["accuracy"]["prompt_following"]) == ["pairs", "hpsv2.1", "critic", "untrained"]
    by_faces = result["accuracy"]["identity_consistency"]["ArcFace"]
    assert (by_faces["value"], by_faces["ties"]) == (75, 1)

    other = shutil.copytree(critic, tmp_path / "other")
    save_file({name: -weight for name, weight in load_file(critic / WEIGHTS).items()}, other / WEIGHTS)
    ours, theirs = result["pairs"][0]["scores"], accuracy(tmp_path / "labels.jsonl", other)["pairs"][0]["scores"]
    assert ours["untrained"] == theirs["untrained"] and ours["critic"] != theirs["critic"]


def test_the_cartoons_face_pack_stands_beside_the_critic(tmp_path):
    (tiny_critic(tmp_path / "critic") / TRAINED_ON).touch()
    kept, swapped = (tmp_path / each for each in scenes("test", tmp_path)[1].references)
    write_labels(tmp_path / "labels.jsonl", [labelled("identity_consistency", kept, swapped, 0, (kept,))])
    result = accuracy(tmp_path / "labels.jsonl", tmp_path / "critic", face_pack="mini", untrained=False)
    assert result["pairs"][0]["scores"]["ArcFace"] == pytest.approx([1, 0], abs=0.4)


def test_agreement_by_hand():
    apart = [(2 * at, 2 * at + 1) for at in range(10)]
    assert agreement([1] * 8 + [-1] * 2, apart) == pytest.approx((80, 44.39, 97.48), abs=0.01)
    assert agreement([3, 0, 0, -1, 2], apart[:5]).value == 60


@given(st.lists(st.sampled_from([-1.0, 0.0, 1.0]), min_size=1, max_size=30))
def test_repeating_pairs_never_makes_the_interval_of_clear_verdicts_narrower(margins):
    apart = [(2 * at, 2 * at + 1) for at in range(len(margins))]
    once, thrice = agreement(margins, apart), agreement(margins * 3, apart * 3)
    assert 0 <= once.low <= once.value <= once.high <= 100
    assert 0 in margins or thrice == pytest.approx(once)
