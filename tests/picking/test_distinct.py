"""The search, on a painter whose latent holds each face's embedding in its places."""

from dataclasses import dataclass, field

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.measurements import faces_of, in_condition

from disco_core.headcount import HeadCount
from disco_core.picking.distinct import Draft, Search, pushed_away
from disco_core.picking.ranking import demerits
from disco_core.verdict import judge

DAMAGED = 9  # people are numbered from 0, and -1 is an empty place


def latent_of(*people):
    return torch.tensor(people).float().repeat_interleave(5).expand(1, 1, 4, -1)


@dataclass
class Scripted:
    script: list  # who each further sampling draws
    allowed: torch.Tensor | None = None
    starts_afresh: bool = True
    masks: list = field(default_factory=list)

    def effort(self, brush):
        return 0.5 if brush else 1

    def sample(self, seed):
        return latent_of(*self.script.pop(0))

    def redraw(self, latent, masks, brush, seed):
        self.masks.append(masks.amax(dim=0)[2, 2::5].nonzero().flatten().tolist())
        return self.sample(seed)

    def look_at(self, latent):
        people = latent[0, 0, 2, 2::5].long().numpy()
        faces = in_condition(faces_of(np.eye(10)[people]), damaged=np.flatnonzero(people == DAMAGED))[people >= 0]
        return Draft(latent, judge(faces, HeadCount(3, "")), (50 * len(people), 40))


def searched(first, script, budget=9, **settings):
    painter = Scripted(list(script), **settings)
    search = Search(painter, painter.look_at(latent_of(*first)), 0)
    list(search.run(budget))
    return search, search.best.latent[0, 0, 2, 2::5].long().tolist()


@pytest.mark.parametrize("first", [(0, 1, 2), (-1, -1, -1)])
def test_nothing_is_spent_on_an_image_that_passes_or_cannot_be_judged(first):
    search, people = searched(first, [])
    assert (search.rounds, people) == (0, list(first))


def test_each_face_that_helps_is_kept_and_no_other():
    search, people = searched((0, 0, DAMAGED), [(DAMAGED, 0, 2), (3, 4, 5)])
    assert people == [3, 0, 2] and search.redrawn_faces == [0, 2] and search.best.verdict.passed
    assert search.painter.masks == [[0, 1, 2], [0, 1]]


def test_only_a_wrong_count_takes_a_new_seed_and_only_from_pure_noise():
    search, people = searched((0, 1, -1), [(0, -1, -1), (3, 3, 4), (5, 3, 4)])
    assert people == [5, 3, 4] and search.reseeded and search.effort == 2.5
    search, people = searched((0, 0, -1), [(1, 2, 3)], starts_afresh=False)
    assert people == [1, 0, -1] and not search.reseeded and search.rounds == 1


def test_an_image_that_passes_is_polished_only_while_that_helps():
    painter = Scripted([(0, 1, 2)] * 9)
    look_at = painter.look_at

    def with_a_blemish(latent):
        draft = look_at(latent)
        draft.verdict.faces.condition[2, 0] = 0.3
        return draft

    painter.look_at = with_a_blemish
    search = Search(painter, with_a_blemish(latent_of(0, 0, 2)), 0)
    assert list(search.run(99)) == [[0, 1, 2], *[[2]] * 8] and search.best.verdict.passed


def test_under_a_mask_only_the_faces_inside_it_change():
    search, people = searched((0, 0, DAMAGED), [(1, 2, 3)], allowed=latent_of(0, 1, 0)[0, 0], starts_afresh=False)
    assert people == [0, 2, DAMAGED] and search.painter.masks == [[1]]


scenes = st.tuples(*[st.sampled_from([-1, 0, 1, 2, DAMAGED])] * 4)


@given(scenes, st.lists(scenes, min_size=8, max_size=8), st.floats(0, 4))
def test_the_result_is_never_worse_than_the_first_try_nor_over_the_budget(first, script, budget):
    search, _ = searched(first, script, budget)
    assert demerits(search.best.verdict) <= demerits(search.painter.look_at(latent_of(*first)).verdict)
    assert search.effort <= budget + 1e-5


def test_a_push_changes_neither_a_faces_mean_colour_nor_anything_outside_it():
    old, new = torch.randn(2, 1, 4, 1, 6, 8, generator=torch.Generator().manual_seed(0))
    masks = torch.stack([torch.arange(8) < 3, torch.arange(8) > 4]).float()[:, None].expand(-1, 6, -1)
    pushed = pushed_away(new, old, masks, 0.7)
    assert torch.equal(pushed[..., 3:5], new[..., 3:5]) and (pushed - old).norm() > 1.3 * (new - old).norm()
    torch.testing.assert_close(pushed[..., :3].mean(dim=(-2, -1)), new[..., :3].mean(dim=(-2, -1)))
