import runpy
from types import SimpleNamespace

from support.assets import ROOT

from training.common.labels import fingerprints, read_labels

PAIRS = SimpleNamespace(**runpy.run_path(str(ROOT / "benchmarks" / "critic_pairs.py")))
KINDS = {
    "count": PAIRS.Kind("prompt_following", PAIRS.wrong_count, 8),
    "degraded": PAIRS.Kind("visual_quality", PAIRS.degraded, 8),
}


def test_the_right_picture_is_preferred_on_either_side_and_other_seeds_share_no_picture(tmp_path):
    ours, theirs = (read_labels(PAIRS.write_pairs(tmp_path / seed, KINDS, seed)) for seed in "ab")
    assert {label.preferred for label in ours} == {0, 1}
    for label in ours:
        praise = (f"{label.prompt}, as asked.".capitalize(), "Clean.")
        assert label.critiques[label.preferred] in praise and label.critiques[1 - label.preferred] not in praise
    seen = fingerprints(path for label in ours + theirs for path in (*label.pictures, *label.references))
    assert len(set(seen.values())) == len(seen)
