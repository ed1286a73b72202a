import runpy

from support.assets import ROOT

from disco_core.aspects import ASPECTS
from training.common.labels import fingerprints, read_labels

write_pairs = runpy.run_path(str(ROOT / "benchmarks" / "critic_pairs.py"))["write_pairs"]


def test_the_right_picture_is_preferred_on_either_side_and_other_seeds_share_no_picture(tmp_path):
    ours, theirs = (read_labels(write_pairs(tmp_path / seed, dict.fromkeys(ASPECTS, 8), seed)) for seed in "ab")
    assert {label.preferred for label in ours} == {0, 1}
    for label in ours:
        praise = (f"{label.prompt}, as asked.".capitalize(), "Same face.", "Clean.")
        assert label.critiques[label.preferred] in praise and label.critiques[1 - label.preferred] not in praise
    seen = fingerprints(path for label in ours + theirs for path in (*label.pictures, *label.references))
    assert len(set(seen.values())) == len(seen)
