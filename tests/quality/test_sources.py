"""Downloads, with a folder standing in for the hub and a file for the makers' release."""

import hashlib
import shutil
import zipfile
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import huggingface_hub
import pytest
from support.quality import STAND_IN_RUBRIC, picture

from disco_core.errors import DiscoError
from disco_core.quality import MODELS, check_quality, fetch_quality, load_quality, rubric

pytestmark = pytest.mark.hps


@pytest.fixture(autouse=True)
def release(tmp_path, monkeypatch):
    opening, ending = STAND_IN_RUBRIC[:60], STAND_IN_RUBRIC[60:]
    source = f"raise SystemExit\nINSTRUCTION = {opening!r}\nother = f()\nprompt_with_special_token = {ending!r}"
    file = tmp_path / "release.whl"
    with zipfile.ZipFile(file, "w") as wheel:
        wheel.writestr(rubric.RELEASE_MODULE, source)
    monkeypatch.setattr(rubric, "RELEASE_URL", file.as_uri())
    monkeypatch.setattr(rubric, "RELEASE_SHA256", hashlib.sha256(file.read_bytes()).hexdigest())
    return file


@pytest.fixture(autouse=True)
def hub(name, quality_folders, monkeypatch):
    hub = SimpleNamespace(online=True, downloaded=[], asked=[])

    def ask(url):
        if not hub.online:
            raise ConnectionError("no route")
        hub.asked.append(url)

    def download(repository, file, local_dir):
        ask(file)
        hub.downloaded.append((repository, file))
        shutil.copy(quality_folders[name] / file, local_dir)

    monkeypatch.setattr(huggingface_hub, "hf_hub_download", download)
    monkeypatch.setattr(huggingface_hub, "get_hf_file_metadata", ask)
    return hub


def test_a_fetched_folder_can_be_copied_and_works_offline(name, network, hub, release, tmp_path):
    copy = shutil.copytree(fetch_quality(name, tmp_path / "fetched"), tmp_path / "copy")
    assert hub.downloaded[-1] == (MODELS[name].repository, MODELS[name].weights)
    hub.online = False
    release.unlink()
    check_quality(name, copy)
    assert load_quality(name, copy, "cpu")([picture(0)], ["a"]) == network([picture(0)], ["a"])


def test_ranks_that_start_together_download_once_into_the_cache(name, hub, tmp_path, monkeypatch):
    monkeypatch.setattr(huggingface_hub.constants, "HF_ASSETS_CACHE", str(tmp_path))
    with ThreadPoolExecutor(3) as ranks:
        assert set(ranks.map(fetch_quality, [name] * 3)) == {tmp_path / "comfyui-disco" / name}
    assert len(hub.downloaded) == len(MODELS[name].base_files) + 1


def test_checking_asks_for_each_file_and_keeps_nothing(name, hub, tmp_path):
    check_quality(name, tmp_path / "new")
    assert len(hub.asked) == len(MODELS[name].base_files) + 1 and hub.asked[-1].endswith(MODELS[name].weights)
    assert not hub.downloaded and not (tmp_path / "new").exists()


@pytest.mark.parametrize("action", [check_quality, fetch_quality, load_quality])
def test_without_a_network_the_error_lists_the_files(name, hub, tmp_path, action):
    hub.online = False
    with pytest.raises(DiscoError, match=rf"(?s)into \S*new:\n  https://\S*{MODELS[name].weights}\n.*no route"):
        action(name, tmp_path / "new")


@pytest.mark.parametrize("name", ["hpsv3"])
def test_an_altered_release_is_refused_before_the_weights_are_fetched(name, release, tmp_path):
    release.write_bytes(release.read_bytes() + b"!")
    with pytest.raises(DiscoError, match=r"(?s)HPSv3.safetensors\n  rubric.txt.*SHA-256"):
        fetch_quality(name, tmp_path / "new")
