"""The benchmarks run and report. How fast anything is belongs to them, and not to a test."""

import json

import numpy as np
import pytest
from support.assets import OPENCV_PACK, ROOT
from support.faces import group_picture
from support.runs import SHORT, finish, started

from disco_core.faces.analyser import Analyser
from disco_core.faces.packs import find_pack


def results(*words):
    with started(*words) as process:
        return json.loads(finish(process).splitlines()[-1])


@pytest.mark.slow
def test_the_gpu_benchmark_has_a_tiny_mode_for_the_cpu():
    found = results("benchmarks/gpu.py")
    loops = {row["loop"]: row for row in found["training"]}
    passes = [loops[name]["passes"] for name in ("plain loop", "paper", "paper, checkpointed", "fast")]
    assert passes == [53, 53, 66, 17]
    assert all(row["ratio_error"] == (None if "fast" in name else "0e+00") for name, row in loops.items())
    assert [(row["quantised"], row["ratio_error"]) for row in found["memory"]] == [(True, "0e+00"), *[(True, None)] * 2]
    assert found["gradient_cosine"] > 0.99
    assert float(found["faces"]["least_cosine_in_fp16"]) > 0.99


@pytest.mark.slow
def test_the_training_benchmark_admits_that_a_short_run_never_held():
    found = results("benchmarks/time_to_target.py", "--seeds", 0, "--every", 1, f"--options={SHORT}")
    assert [(row["recipe"], row["held"], row["epoch"]) for row in found["medians"]] == [
        ("fast", "0/1", 3),
        ("paper", "0/1", 3),
    ]


def test_the_referee_passes_only_the_right_count_without_clones_and_ranks_damage(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from referee import Judged

    images = [group_picture(players, 192, 480) for players in ((0, 1), (0, 0), (0, 1, 2), (3,))]
    found = Analyser(find_pack(str(OPENCV_PACK)))(images)
    base, worse = (Judged(found, [2] * 4, np.array(cleanness)) for cleanness in ([0.6, 0.8], [0.5, 0.7]))
    metrics = worse.metrics(base)
    assert (metrics["passed"], metrics["right_count"], metrics["with_a_clone"]) == (25, 50, 25)
    assert (metrics["damage"], base.metrics(base)["damage"]) == (0.75, 0.5)


def test_a_lead_is_read_off_the_curve_and_is_0_for_a_rate_that_it_never_reaches(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "benchmarks")
    from photo import lead

    curve = [
        dict(passed=passed, minutes=minutes, passes=10 * minutes) for passed, minutes in ((40, 0), (60, 2), (80, 9))
    ]
    assert list(lead(curve, dict(passed=50, minutes=6, passes=120)).values()) == [6, 12]
    assert list(lead(curve, dict(passed=81, minutes=6, passes=120)).values()) == [0, 0]
