import re
import shutil
import sqlite3
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from subprocess import PIPE, Popen

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.assets import ROOT
from support.measurements import faces_of

from disco_core.bank import Bank, holdings, store
from disco_core.bank.chance import automatic_threshold, chance_rate
from disco_core.bank.holdings import Held, picture_key
from disco_core.errors import DiscoError
from disco_core.faces.thresholds import ARCFACE, SFACE

A, B, C = np.eye(3)


@pytest.fixture
def bank(tmp_path):
    return Bank(store.bank_file(tmp_path / "banks", "test"))


def used(bank, picture, *vectors, remember="new pictures"):
    return bank.check(Held(picture.encode()), faces_of(vectors), remember).used.tolist()


def size(bank):
    return bank.check(Held(b"blank"), faces_of([])).size


def code_of(bank):
    with pytest.raises(DiscoError, match="To clear this bank") as refusal:
        store.clear(bank.file, "please")
    return re.search(r"type (\w+)", str(refusal.value))[1]


def test_a_face_is_flagged_in_other_pictures_but_not_in_its_own(bank):
    assert used(bank, "first", A, B) == used(Bank(bank.file), "first", A, B) == [False, False]
    assert used(bank, "second", C, B) == [False, True] and size(bank) == 2


@pytest.mark.parametrize(("remember", "expected"), [("new pictures", 1), ("all pictures", 3), ("nothing", 0)])
def test_what_is_remembered(bank, remember, expected):
    used(bank, "first", A, remember=remember)
    used(bank, "second", A, B, remember=remember)
    assert size(bank) == expected


def test_a_face_that_a_second_measurement_finds_is_added(bank):
    used(bank, "first", A)
    assert used(bank, "first", A, B) == [False, False] and size(bank) == 2


def test_a_face_too_small_to_judge_is_neither_flagged_nor_added(bank):
    used(bank, "first", A)
    lookup = bank.check(Held(b"second"), replace(faces := faces_of([A, B]), boxes=faces.boxes / 4))
    assert not lookup.used.any() and lookup.size == 1


def test_look_ups_equal_the_plain_product_while_the_bank_grows(bank):
    rng = np.random.default_rng(0)
    pictures = [faces_of(rng.normal(size=(700, 16))) for _ in range(5)]
    for at, faces in enumerate(pictures):
        lookup = bank.check(Held(bytes([at])), faces, "all pictures")
    earlier = np.concatenate([faces.embeddings for faces in pictures[:-1]])
    assert lookup.similarity == pytest.approx((pictures[-1].embeddings @ earlier.T).max(axis=1), abs=1e-6)
    assert lookup.threshold == ARCFACE.lookalike and "62.8% of strangers" in lookup.rates


def test_adding_leaves_the_rest_of_the_file_alone(bank):
    vectors = np.random.default_rng(0).normal(size=(1001, 512))
    bank.check(Held(b"many"), faces_of(vectors[1:]))
    before = np.fromfile(bank.file, np.uint8)
    assert bank.check(Held(b"one"), faces_of(vectors[:1])).added == 1
    assert np.count_nonzero(np.fromfile(bank.file, np.uint8)[: len(before)] != before) < len(before) / 50


def test_a_bank_that_was_deleted_or_replaced_is_read_anew(bank, tmp_path):
    used(bank, "first", A)
    assert used(bank, "second", A) == [True]
    used(other := Bank(tmp_path / "other.sqlite"), "third", B)
    shutil.copy(other.file, bank.file)
    assert used(bank, "second", A, B) == [False, True]
    bank.file.unlink()
    assert used(bank, "second", A, B) == [False, False]


def test_of_several_writers_only_one_takes_a_face_for_new(bank):
    with ThreadPoolExecutor(6) as pool:
        flags = list(pool.map(lambda picture: used(Bank(bank.file), str(picture), A), range(12)))
    assert flags.count([False]) == 1 and size(bank) == 1


WRITER = """
import sqlite3, sys
database = sqlite3.connect(sys.argv[1])
database.execute("PRAGMA cache_size = 1")
database.executemany("INSERT INTO faces (picture, embedding) VALUES (x'00', zeroblob(12))", [()] * 20000)
print(flush=True)
input()
"""


def test_another_process_holds_the_bank_until_it_is_killed_and_leaves_nothing(bank, monkeypatch):
    used(bank, "first", A)
    whole = bank.file.stat().st_size
    monkeypatch.setattr(store, "PATIENCE_SECONDS", 0.01)
    with Popen([sys.executable, "-c", WRITER, bank.file], stdin=PIPE, stdout=PIPE) as writer:
        writer.stdout.readline()
        assert bank.file.stat().st_size > whole
        with pytest.raises(DiscoError, match="locked"):
            size(bank)
        writer.kill()
    assert used(bank, "second", A) == [True] and size(bank) == 1


def test_another_embedder_is_refused_until_the_bank_is_cleared(bank):
    used(bank, "first", A)
    foreign = faces_of([[1, 0, 0, 0]], embedder="other")
    with pytest.raises(DiscoError, match=r"measured with test.*those of other"):
        bank.check(Held(b"second"), foreign)
    store.clear(bank.file, code_of(bank))
    assert bank.check(Held(b"second"), foreign).size == 1


def test_clearing_erases_every_trace_and_its_code_works_once(bank):
    bank.check(Held(b"first", "my-secret.png", thumbnail=b"a thumbnail"), faces := faces_of([[3, 1, 2]]))
    traces = [b"my-secret.png", b"a thumbnail", faces.embeddings.astype("<f4").tobytes()]
    assert all(trace in bank.file.read_bytes() for trace in traces)
    store.clear(bank.file, code := code_of(bank))
    assert list(bank.file.parent.iterdir()) == [bank.file] and bank.file.stat().st_mode & 0o777 == 0o600
    assert not any(trace in bank.file.read_bytes() for trace in traces)
    assert used(bank, "second", A, B) == [False, False]
    store.clear(bank.file, code)
    assert size(bank) == 2 and code_of(bank) != code


def test_a_match_names_its_picture_which_another_process_can_forget(bank):
    first = Held(bytes(range(16)), "first.png")
    bank.check(first, faces_of([A]))
    used(bank, "second", B)
    (earlier,) = bank.check(Held(b"third"), faces_of([C, A])).matches.values()
    assert (earlier.name, earlier.id, earlier.faces) == ("first.png", first.id, 1)
    holdings.forget(bank.file, first.id)
    assert used(bank, "third", A, B) == [False, True] and b"first.png" not in bank.file.read_bytes()
    for id in (first.id, "", "00", "not hex here"):
        with pytest.raises(DiscoError, match="no picture with the id"):
            holdings.forget(bank.file, id)


@pytest.mark.parametrize(("pragma", "message"), [("user_version = 3", "format 3"), ("application_id = 0", "not an")])
def test_a_newer_or_foreign_database_is_refused_untouched(bank, pragma, message):
    used(bank, "first", A)
    with closing(sqlite3.connect(bank.file)) as database:
        database.execute(f"PRAGMA {pragma}")
    before = bank.file.read_bytes()
    with pytest.raises(DiscoError, match=message):
        used(bank, "second", B)
    assert bank.file.read_bytes() == before


def test_a_damaged_file_is_named_and_kept(bank):
    bank.file.parent.mkdir()
    bank.file.write_text("notes " * 100)
    with pytest.raises(DiscoError, match=r"bank-test\.sqlite: file is not a database"):
        size(bank)
    assert bank.file.read_text() == "notes " * 100


@pytest.mark.parametrize("name", ["", " ", "..", "../up", "a/b", "a\\b", "C:x", "/root", "a.b", "a\0", "a?", "x" * 61])
def test_a_name_that_is_not_plain_is_refused(name):
    with pytest.raises(DiscoError, match="A bank's name"):
        store.bank_file(ROOT, name)


def test_names_mean_the_same_on_every_system():
    assert store.bank_file(ROOT, " CON ") == ROOT / "bank-con.sqlite"
    assert store.bank_file(ROOT, "Café 2") == store.bank_file(ROOT, "cafe\N{COMBINING ACUTE ACCENT} 2")


def test_every_8_bit_value_keeps_its_key_through_floats():
    levels = torch.arange(256.0).reshape(16, 16, 1)
    assert picture_key(levels / 255) == picture_key((levels + 0.6) / 255) != picture_key((levels + 1) / 255)


@given(st.integers(0, 10**7))
def test_the_threshold_rises_with_the_bank_and_never_near_real_clones(faces):
    assert ARCFACE.lookalike <= automatic_threshold(faces) <= automatic_threshold(2 * faces) < 0.41
    assert (automatic_threshold(faces) > ARCFACE.lookalike) == (faces > 4000)


@pytest.mark.parametrize("embedder", [ARCFACE, SFACE])
def test_the_chance_rate_is_the_measured_one_at_the_look_alike_threshold(embedder):
    assert chance_rate(embedder.lookalike, 1, embedder) == pytest.approx(1 / 3000, rel=0.35)


def test_the_chance_rate_agrees_with_a_simulation():
    similarities = np.random.default_rng(0).normal(ARCFACE.strangers.mean, ARCFACE.strangers.stdev, (5000, 200))
    assert (similarities.max(axis=1) >= 0.25).mean() == pytest.approx(chance_rate(0.25, 200), abs=0.02)
