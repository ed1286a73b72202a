import hashlib
import ssl

import pytest

from disco_core import download as downloading
from disco_core.download import download
from disco_core.errors import DiscoError
from disco_core.faces.packs import KNOWN_PACKS

CONTENT = bytes(range(256)) * 10_000


def test_a_download_is_checked_and_reports_progress(server, tmp_path):
    server.files["/file"], reports = CONTENT, []
    target = tmp_path / "new" / "file"
    download(f"{server.url}/file", target, hashlib.sha256(CONTENT).hexdigest(), lambda *step: reports.append(step))
    assert target.read_bytes() == CONTENT
    assert len(reports) > 1 and reports[-1] == (len(CONTENT), len(CONTENT))


def test_the_hubs_files_come_from_the_mirror_that_hf_endpoint_names(server, tmp_path, monkeypatch):
    server.files["/maker/model/file"] = CONTENT
    monkeypatch.setenv("HF_ENDPOINT", f"{server.url}/")
    assert downloading.mirrored(KNOWN_PACKS["auraface"].source).startswith(f"{server.url}/fal/")
    monkeypatch.setattr(downloading, "_HUB", f"{server.url}/hub/")
    download(f"{server.url}/hub/maker/model/file", tmp_path / "file")
    assert (tmp_path / "file").read_bytes() == CONTENT
    monkeypatch.setenv("HF_ENDPOINT", "mirror")
    with pytest.raises(DiscoError, match="Cannot download mirror/maker"):
        download(f"{server.url}/hub/maker/model/file", tmp_path / "file")


def test_a_python_with_no_certificates_of_its_own_still_trusts_the_usual_ones(server, tmp_path, monkeypatch):
    server.files["/file"], contexts, urlopen = CONTENT, [], downloading.urlopen
    monkeypatch.setattr(ssl.SSLContext, "load_default_certs", lambda *_: None)
    monkeypatch.setattr(downloading, "urlopen", lambda url, **how: contexts.append(how["context"]) or urlopen(url))
    download(f"{server.url}/file", tmp_path / "file")
    assert contexts[0].verify_mode == ssl.CERT_REQUIRED and len(contexts[0].get_ca_certs()) > 50


def test_the_default_progress_is_a_bar(server, tmp_path, capsys):
    server.files["/file"] = CONTENT
    download(f"{server.url}/file", tmp_path / "weights")
    assert "weights: 100%" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("path", "cause"), [("file", "SHA-256"), ("cut", "closed after"), ("absent", "404"), ("stall", "timed out")]
)
def test_a_failed_download_leaves_the_old_file_and_nothing_else(server, tmp_path, monkeypatch, path, cause):
    server.files.update({"/file": CONTENT, "/cut": CONTENT})
    if path == "stall":
        monkeypatch.setattr(downloading, "TIMEOUT_SECONDS", 0.1)
    (tmp_path / "file").write_text("old")
    with pytest.raises(DiscoError, match=cause):
        download(f"{server.url}/{path}", tmp_path / "file", "0" * 64)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
