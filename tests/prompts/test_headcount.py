import contextlib

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.assets import INPUTS

from disco_core.errors import DiscoError
from disco_core.headcount import LONGEST_PROMPT, MOST_PEOPLE, people_in, read_head_count
from disco_core.headcount.words import BOUNDARIES, NOUNS

HEAD_COUNTS = INPUTS / "head-counts.tsv"
PLAIN = {
    "Seven people": 7,
    "3 friends": 3,
    "twenty five people": 25,
    "TWELVE DANCERS ON A STAGE": 12,
    "a couple": 2,
    "an elderly couple walking in the rain": 2,
    "two couples at dinner": 4,
    "a pair of dancers": 2,
    "a jazz trio on a stage": 3,
    "a trio of musicians": 3,
    "identical twins in a field": 2,
    "half a dozen sailors": 6,
    "a family of four": 4,
    "a family of four eating dinner": 4,
    "a group of five smiling women": 5,
    "a 30-year-old": 1,
    "a 30 year old woman, 85mm, f/1.8": 1,
    "three 25 year old men": 3,
    "two twenty-five-year-old women": 2,
    "three tall, thin and happy men": 3,
    "two tennis players": 2,
    "two women doctors": 2,
    "two men and a woman": 3,
    "mother and daughter": 2,
    "bride and groom with three bridesmaids": 5,
    "a man, a woman and a child": 3,
    "three women, a man, and a child": 5,
    "a man in a suit talking to two women": 3,
    "a woman holding her baby": 2,
    "a couple and their two children": 4,
    "exactly 3 people, no extra people": 3,
    "three women, fashion model, editorial": 3,
    "two men on a pier. The two men are laughing": 2,
    "a chef smiles at a child": 2,
    "2 girls, 1 boy": 3,
    "2girls, 1boy": 3,
    "score_9, score_8_up, 3girls, multiple girls, sisters, cowboy shot": 3,
    "masterpiece, (three women:1.2), <lora:4people:0.8>": 3,
    "((four)) (old:1.1) men": 4,
    "8K photo of 3 friends, 35mm, 16:9, 1990s": 3,
    "RAW photo, 50 mm, five chefs, 3 point lighting": 5,
    "two dogs and three children": 3,
    "four hikers and two dogs": 4,
    "three women with two cats at 5 pm": 3,
    "a busy street with three people": 3,
    "two men wearing cowboy hats": 2,
    "three friends dressed as pirates": 3,
    "five friends at a birthday party, group photo": 5,
    'two women under a sign saying "9 men"': 2,
    "three men, no women": 3,
    "three men on a pier. The men are laughing": 3,
    "four people, two men and two women": 4,
    "three friends (two women and a man) in a bar": 3,
    "Three people on a pier, One person is White, one person is Black, one person is Asian": 3,
    "Five people in a shop, Diverse faces among people": 5,
    "two knights, children's book illustration": 2,
    "three women, {red|blue} dresses": 3,
    "a teacher with a class of 20": 21,
    "chef smiles at a child": 2,
    "1girl, 1man, couple": 2,
    "1girl, (2girls:-1.0)": 1,
    "two women. Negative prompt: three people, crowd": 2,
    "a woman with two of her friends": 3,
    "a woman waiting for her husband": 1,
    "a woman beside a statue of a man, with a german shepherd": 1,
    "two dancers, shallow depth of field": 2,
    "two pilots in a hangar. One holds a wrench while the other reads": 2,
}

UNCLEAR = {
    "": "no phrase",
    "two dogs, 8K, 35mm": "no phrase",
    "tres personas": "not English",
    "people on a beach": '"people" is not an exact',
    "a couple of friends": "not an exact",
    "a few friends": "not an exact",
    "a family at dinner": '"a family" is not an exact',
    "a crowd": "not an exact",
    "two or three people": "not an exact",
    "3-4 people": "not an exact",
    "between 3 and 5 people": "may name more",
    "about ten people": "not an exact",
    "at least five people": "not an exact",
    "up to six people": "not an exact",
    "five people or more": "not an exact",
    "5+ people": "not an exact",
    "1,000 people": "not an exact",
    "0 people": "not an exact",
    "1920 women": "not an exact",
    "16:9 women": "not an exact",
    "16 bit warriors": "not an exact",
    "two rows of four people": "not an exact",
    "one of three sisters": "not an exact",
    "a two man tent": "not an exact",
    "a pirate ship": "no phrase",
    "two men in front of a crowd": '"a crowd" is not an exact',
    "a woman and her children": '"her children" is not an exact',
    "a boy brushing a woman's hair": "not an exact",
    "a woman with an hourglass figure": "not an exact",
    "three people, a woman in the middle": "may or may not be included",
    "two women, a pilot and a nurse": "may or may not be included",
    "three people, two men and two women": "may or may not be included",
    "two people, one person is tall, one person is short, one person is old": "may or may not be included",
    "a family of four with two children": "may or may not be included",
    "a man looking at a portrait of a woman": "may name more",
    "two men and a lamplighter": '"a lamplighter" may name more',
    "two men sitting and three standing": "may or may not be included",
    "two women, three more behind them": "may name more",
    "Zorro and two men": "may name more",
    "a photo of Zorro duelling two men": "may name more",
    "two women dancing with Zorro": '"zorro" may name more',
    "a photo of World War 2 soldiers": "may name more",
    "three mothers, each with a child": "may multiply",
    "two friends with me": "not an exact",
    "two women, a robot": "may or may not be included",
    "two men play chess while a third watches": "may or may not be included",
    "three men sitting, one standing": "may or may not be included",
    "two women on a bench. A man stands behind them": "may or may not be included",
    "three friends at a bar. The bartender pours a drink": "may or may not be included",
    "a man at the bar. She leans over": '"she" may be one more',
    "a woman talking to her mother on the phone": "may not be in the image",
    "a table set for two people": "may not be in the image",
    "a man with a dad bod": "may name more",
    "two women and three zorbs": "may name more",
    "a woman, 两个男人": "not English",
    "a woman and __companion__": "choice",
    "a man at a crowded market": "more faces",
    "1girl, red hair BREAK 1girl, black hair": "no single number",
    "1girl, carrying baby": "count tags",
    "a family of three elephants": "no phrase",
    "she is a mother, a pilot and a poet": "may name more",
    "two kids cooking while their mother is away": "may not be in the image",
    "6+girls": "no single number",
    "2girls, 3girls": "no single number",
    "1girl, multiple boys": "count tags",
    "1girl, 1 boy": "count tags",
    "2girls, crowd": "count tags",
    "{two|three} women": "choice",
    "[two:three:0.5] women": "choice",
    "60 men and 60 women": f"1 to {MOST_PEOPLE}",
}


@pytest.mark.parametrize(("prompt", "people"), PLAIN.items())
def test_plain_wording_is_counted(prompt, people):
    assert people_in(prompt) == people


@pytest.mark.parametrize(("prompt", "reason"), UNCLEAR.items())
def test_unclear_wording_is_refused_with_its_reason(prompt, reason):
    with pytest.raises(DiscoError) as refusal:
        people_in(prompt)
    assert reason in str(refusal.value)


PARAGRAPH = (
    "A documentary photograph of three bakers at work before dawn. On the left, a heavyset man slides a wooden peel "
    "into the oven. In the center, a young woman in a blue headscarf scores six loaves. The apprentice, a lanky boy "
    "of about sixteen, yawns over a tub of dough. Firelight mixes with the blue of the window. Shot at f/2, ISO 800."
)


def test_a_paragraph_that_describes_its_total_keeps_it_and_names_its_source():
    assert read_head_count(PARAGRAPH) == (3, "'three bakers'")
    assert read_head_count(f"{PARAGRAPH} Blurred pedestrians pass outside.").people == 3
    assert read_head_count("A bride with two bridesmaids").source == "'a bride' and 'two bridesmaids'"


@pytest.mark.parametrize(
    "extra", ["A customer waits in the background.", "Two girls knead. A man sweeps.", "A fourth sweeps."]
)
def test_a_paragraph_that_adds_to_its_total_is_refused_and_names_the_remedy(extra):
    with pytest.raises(DiscoError, match="Give the number as `people`"):
        people_in(f"{PARAGRAPH} {extra}")


@pytest.mark.skipif(not HEAD_COUNTS.exists(), reason="needs the labelled prompts that come with the pictures")
def test_awkward_prompts_get_their_number_or_a_refusal():
    rows, counted = [line.split("\t") for line in HEAD_COUNTS.read_text(encoding="utf-8").splitlines()[1:]], {}
    for people, prompt in rows:
        with contextlib.suppress(DiscoError):
            counted[prompt] = str(people_in(prompt)) == people
    assert list(counted.values()).count(False) <= 0.01 * len(rows)
    assert sum(counted.values()) >= sum(people != "refuse" for people, _ in rows) / 2


def test_an_overlong_prompt_is_refused():
    with pytest.raises(DiscoError, match="longer than"):
        people_in("two men, " + "x" * LONGEST_PROMPT)


STYLE = st.sampled_from(
    ["8K", "35mm", "f/2.8", "(sharp:1.3)", "<lora:2men:1>", "4k uhd", "1970s", "ISO 100", "3D render"]
)


@given(
    st.integers(2, 40), st.integers(2, 40), st.lists(STYLE), st.lists(STYLE), st.sampled_from([str.upper, str.lower])
)
def test_style_tags_and_letter_case_change_no_count(men, women, before, after, case):
    assert people_in(case(", ".join([*before, f"{men} men and {women} women", *after]))) == men + women


WORDS = st.sampled_from(sorted(BOUNDARIES)) | st.sampled_from(sorted(NOUNS)) | st.sampled_from(["of", "2girls"])


@given(st.text() | st.lists(WORDS, max_size=8).map(" ".join))
def test_any_text_gives_a_count_or_a_plain_error(text):
    with contextlib.suppress(DiscoError):
        assert 1 <= people_in(text) <= MOST_PEOPLE
