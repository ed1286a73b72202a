import hashlib
import io
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import pytest
from support.assets import FACE_PACK, UNREADABLE

from disco_core.errors import DiscoError
from disco_core.faces import packs
from disco_core.faces.onnx.graph import Graph, Node, read_graph, serialise
from disco_core.faces.packs import KnownPack, find_pack, installed_packs
from disco_core.fingerprints import sampled_id

FILES = ("scrfd_500m_bnkps.onnx", "w600k_mbf.onnx")


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "home")
    return tmp_path / "home" / ".insightface" / "models"


@pytest.fixture(autouse=True)
def known(server, monkeypatch):
    """The only known packs come from the test's own server."""
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as packed:
        for name in FILES:
            packed.write(FACE_PACK / name, f"zipped/{name}")
            server.files[f"/{name}"] = (FACE_PACK / name).read_bytes()
    server.files["/zipped.zip"] = archive.getvalue()
    zipped = KnownPack(f"{server.url}/zipped.zip", FILES, "test", (hashlib.sha256(archive.getvalue()).hexdigest(),))
    sources = {
        "zipped": zipped,
        "loose": KnownPack(server.url, FILES, "test"),
        "bad": replace(zipped, sha256=("0" * 64,)),
    }
    monkeypatch.setattr(packs, "KNOWN_PACKS", sources)


def test_packs_are_found_where_users_keep_them_with_no_network(tmp_path, home, server):
    roots = [tmp_path / "absent", tmp_path / "extra"]
    shutil.copytree(FACE_PACK, home / "zipped" / "zipped")
    shutil.copytree(FACE_PACK, home / "loose")
    shutil.copytree(FACE_PACK, roots[1] / "loose")
    (home / "empty").mkdir()
    assert find_pack("zipped", roots).detector == home / "zipped" / "zipped" / FILES[0]
    assert find_pack("loose", roots).embedder == roots[1] / "loose" / FILES[1]
    assert find_pack(str(home / "zipped")).name == "zipped"
    assert installed_packs(roots) == ["loose", "zipped"]
    assert not server.requests


@pytest.mark.parametrize("fault", ["unreadable", "absent"])
def test_packs_are_found_without_a_home_folder(monkeypatch, fault):
    def home():
        if fault == "absent":
            raise RuntimeError("Could not determine home directory.")
        return UNREADABLE

    monkeypatch.setattr(Path, "home", home)
    assert installed_packs([FACE_PACK.parent]) == [FACE_PACK.name]
    assert find_pack(FACE_PACK.name, [UNREADABLE, FACE_PACK.parent]).embedder == FACE_PACK / FILES[1]


def test_networks_are_told_by_shape_among_others(home):
    (home / "mine").mkdir(parents=True)
    shutil.copy(FACE_PACK / FILES[0], home / "mine" / "b.onnx")
    shutil.copy(FACE_PACK / FILES[1], home / "mine" / "a.onnx")
    landmarker = Graph("other", [Node("Flatten", ["x"], "y")], {}, {"x": (None, 3, 192, 192)}, {"y": (1, 212)}, 11)
    (home / "mine" / "2d106det.onnx").write_bytes(serialise(landmarker))
    pack = find_pack("mine")
    assert (pack.detector.name, pack.embedder.name) == ("b.onnx", "a.onnx")


def test_a_missing_pack_lists_its_files_and_the_places_searched(tmp_path, home):
    with pytest.raises(DiscoError) as error:
        find_pack("zipped", [tmp_path / "extra"], download=False)
    assert all(str(part) in str(error.value) for part in (*FILES, tmp_path / "extra" / "zipped", home / "zipped"))
    with pytest.raises(DiscoError, match="one of zipped, loose"):
        find_pack("misspelt")


@pytest.mark.parametrize(
    "content", [b"", b"version https://git-lfs", (FACE_PACK / FILES[1]).read_bytes()[:99_999]], ids=len
)
def test_a_damaged_file_is_named_and_a_download_mends_it(home, content):
    shutil.copytree(FACE_PACK, home / "zipped")
    (home / "zipped" / FILES[1]).write_bytes(content)
    (home / "zipped" / "notes.txt").write_text("mine")
    with pytest.raises(DiscoError, match=f"no embedder. Cannot read .*{FILES[1]}"):
        find_pack("zipped", download=False)
    assert sampled_id(find_pack("zipped").embedder) == sampled_id(find_pack(str(FACE_PACK)).embedder)
    assert (home / "zipped" / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(("name", "requests"), [("zipped", 1), ("loose", 2)])
def test_callers_who_ask_at_once_share_one_download(tmp_path, server, name, requests):
    root, reports = tmp_path / "first", []
    with ThreadPoolExecutor(4) as pool:
        found = set(pool.map(lambda _: find_pack(name, [root], progress=lambda *step: reports.append(step)), range(4)))
    assert [pack.embedder for pack in found] == [root / name / FILES[1]]
    assert len(server.requests) == requests and reports
    assert [path.name for path in root.iterdir() if path.suffix != ".lock"] == [name]


def test_a_wrong_hash_installs_nothing_and_says_how_to_do_it_by_hand(home, server):
    with pytest.raises(DiscoError, match="SHA-256") as error:
        find_pack("bad")
    remedy, cause = str(error.value).splitlines()
    assert all(str(part) in remedy for part in (server.url, *FILES, home / "bad")) and str(home) not in cause
    assert [path for path in home.iterdir() if path.suffix != ".lock"] == []


def test_embedders_of_one_name_and_size_are_told_apart(tmp_path):
    pack = find_pack(str(FACE_PACK))
    graph, ids = read_graph(pack.embedder), set()
    for factor in (1, 2):
        weights = {name: factor * array for name, array in graph.weights.items()}
        (tmp_path / "glintr100.onnx").write_bytes(serialise(replace(graph, weights=weights)))
        ids.add(sampled_id(tmp_path / "glintr100.onnx"))
    assert len(ids) == 2
