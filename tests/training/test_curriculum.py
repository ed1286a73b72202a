from collections import Counter

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from training.config.schema import PromptConfig
from training.prompts import Prompt
from training.trainer.curriculum import Curriculum


def curriculum(head_counts=range(2, 8), **settings):
    return Curriculum([Prompt(f"scene {i}", people) for i, people in enumerate(head_counts)], PromptConfig(**settings))


@pytest.mark.parametrize(("epoch", "large"), [(0, 0), (30, 1 / 48), (60, 1 / 6), (400, 1 / 6)])
def test_the_papers_chances_by_hand(epoch, large):
    assert curriculum().chances(epoch) == pytest.approx([1 / 3 - large] * 3 + [large] * 3)


@given(st.lists(st.integers(1, 12), min_size=1), st.integers(0, 100), st.integers(0, 80), st.integers(1, 12))
def test_any_prompts_give_a_distribution(head_counts, epoch, length, simple):
    chances = curriculum(head_counts, curriculum_epochs=length, simple_people=simple).chances(epoch)
    assert chances.min() >= 0
    assert chances.sum() == pytest.approx(1)


@given(st.dictionaries(st.integers(1, 12), st.sampled_from([1, 2, 30, 500]), min_size=1), st.integers(0, 100))
def test_no_prompt_gets_far_more_than_its_share(prompts_by_head_count, epoch):
    lopsided = curriculum([people for people, count in prompts_by_head_count.items() for _ in range(count)])
    assert (lopsided.chances(epoch) / lopsided.shares).max() <= (1.000001 if epoch >= 60 else 1 / 0.15)


def test_one_stray_prompt_is_drawn_as_often_as_any_other():
    lopsided, rng = curriculum([*range(2, 8)] * 50 + [1]), np.random.default_rng(0)
    assert Counter(lopsided.draw(100, rng).people for _ in range(3000))[1] == pytest.approx(10, abs=8)
