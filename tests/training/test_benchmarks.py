"""The benchmarks run and report. How fast anything is belongs to them, and not to a test."""

import json

import pytest
from support.runs import SHORT, finish, started


def results(*words):
    with started(*words) as process:
        return json.loads(finish(process).splitlines()[-1])


def test_the_gpu_benchmark_has_a_tiny_mode_for_the_cpu():
    found = results("benchmarks/gpu.py")
    loops = {row["loop"]: row for row in found["training"]}
    assert [loops[name]["passes"] for name in ("plain loop", "paper", "paper, checkpointed", "fast")] == [
        53,
        53,
        66,
        12,
    ]
    assert all(float(row["ratio_error"]) == 0 for row in found["training"])
    assert [(row["quantised"], float(row["ratio_error"])) for row in found["memory"]] == [(True, 0)] * 3
    assert found["gradient_cosine"] > 0.99
    assert float(found["faces"]["least_cosine_in_fp16"]) > 0.99


@pytest.mark.slow
def test_the_training_benchmark_admits_that_a_short_run_never_held():
    found = results("benchmarks/time_to_target.py", "--seeds", 0, "--every", 1, f"--options={SHORT}")
    assert [(row["recipe"], row["held"], row["epoch"]) for row in found["medians"]] == [
        ("fast", "0/1", 3),
        ("paper", "0/1", 3),
    ]
