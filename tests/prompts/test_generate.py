import re
import subprocess
import sys
from collections import Counter
from functools import cache

import pytest
from support.assets import COMFYUI, ROOT

from disco_core.errors import DiscoError
from disco_core.headcount import people_in
from training.prompts import generate_prompts, read_prompts
from training.prompts.__main__ import Options, main
from training.prompts.generate import TAGS, vocabulary

generated = cache(generate_prompts)


@pytest.mark.parametrize(("kind", "each", "most"), [("train", 5000, 7), ("test", 200, 7), ("extended", 30, 10)])
def test_a_set_is_distinct_balanced_and_says_its_head_counts(kind, each, most):
    prompts = generated(kind)
    assert len({prompt.prompt for prompt in prompts}) == len(prompts)
    assert Counter(prompt.people for prompt in prompts) == dict.fromkeys(range(2, most + 1), each)
    assert [prompt for prompt in prompts if people_in(prompt.prompt) != prompt.people] == []
    assert [prompt for prompt in prompts if re.search(r"\ba [aeio]|\ban [^aeiou]|  | ,", prompt.prompt)] == []


@pytest.mark.parametrize("size", [24, 240, 1200])
def test_a_leading_slice_of_the_test_set_is_balanced(size):
    cells = Counter((prompt.people, prompt.tag) for prompt in generated("test")[:size])
    assert cells == {(people, tag): size // 24 for people in range(2, 8) for tag in TAGS}


def test_every_head_count_and_tag_is_tested_in_the_same_places():
    cells = {(prompt.people, prompt.tag, prompt.prompt.split(",")[0]) for prompt in generated("test")}
    assert len(cells) == 1200
    assert len({scene.split(" people ")[1] for *_, scene in cells}) == 50


def test_tags_say_what_they_stand_for():
    for prompt in generated("test") + generated("extended"):
        assert ("diverse faces" in prompt.prompt) == (prompt.tag == "diverse_faces")
        assert ("ethnicity" in prompt.prompt) == (prompt.tag == "single_ethnicity")
        assert prompt.prompt.count("one person is") == prompt.people * (prompt.tag == "individual_ethnicities")


def test_training_never_mentions_a_held_out_place():
    training = "\n".join(prompt.prompt for prompt in generated("train"))
    places = [re.split(r"\b(?:an?|the) ", place)[-1] for place in vocabulary()["test_places"]]
    assert [place for place in places if place in training] == []


@pytest.mark.parametrize("kind", ["train", "test"])
def test_the_seed_decides_the_set(kind):
    first = generated(kind)
    assert generate_prompts(kind, 1) != first == generate_prompts(kind, 0)  # in this order, no cache answers


def test_prompts_fit_the_text_encoders():
    from transformers import CLIPTokenizer, PreTrainedTokenizerFast

    clip = CLIPTokenizer.from_pretrained(COMFYUI / "comfy/sd1_tokenizer")
    t5 = PreTrainedTokenizerFast(tokenizer_file=str(COMFYUI / "comfy/text_encoders/t5_tokenizer/tokenizer.json"))
    longest = sorted((prompt.prompt for prompt in generated("train")), key=len)[-1000:]
    texts = longest + [prompt.prompt for prompt in generated("test") + generated("extended")]
    assert max(map(len, clip(texts).input_ids)) <= 77
    assert max(map(len, t5(texts).input_ids)) <= 128


def test_the_command_writes_a_file_that_reads_back(tmp_path):
    output = tmp_path / "new" / "prompts.jsonl"
    subprocess.run([sys.executable, "-m", "training.prompts", "extended", "--output", output], cwd=ROOT, check=True)
    assert read_prompts(output) == generated("extended")


def test_the_command_replaces_a_file_only_when_told_to(tmp_path):
    output = tmp_path / "mine.jsonl"
    output.write_text("mine")
    with pytest.raises(DiscoError, match="--overwrite"):
        main(Options("test", output))
    assert output.read_text() == "mine"
    main(Options("test", output, overwrite=True))
    assert read_prompts(output) == generated("test")
