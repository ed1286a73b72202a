import json
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection

import pytest
from serve.fakes import SumScorer, numbered, wait_until
from support.quality import ROOT, build_hpsv2, picture, reward_server, serving

from disco_core.errors import DiscoError
from disco_core.quality import load_quality
from training.serve import server, wire
from training.serve.client import RemoteScorer
from training.serve.server import create_app, listen

pytestmark = pytest.mark.hps


def connect(url):
    return closing(HTTPConnection(url.removeprefix("http://"), timeout=30))


def ask(url, method, path, body=None, headers=()):
    with connect(url) as connection:
        connection.request(method, path, body, dict(headers))
        response = connection.getresponse()
        return response.status, response.read().decode()


def wait_for_queue(url, length):
    wait_until(lambda: json.loads(ask(url, "GET", "/health")[1])["queued"] == length)


@contextmanager
def busy_server(model, **options):
    """A server whose model is held on one request until `model.gate` is set, and a way to send it more."""
    model.gate.clear()
    with serving(create_app(model, **options)) as url, ThreadPoolExecutor(32) as threads:

        def send(pictures, prompts):
            return threads.submit(RemoteScorer([url], "hpsv3", retries=0), pictures, prompts)

        try:
            send(*numbered([0]))
            wait_until(lambda: model.batches)
            yield url, send
        finally:
            model.gate.set()


def test_21_clients_share_batches_and_get_their_own_scores_in_order():
    model = SumScorer()
    wanted = [[1000 * client + 7 * index for index in range(1 + client % 5)] for client in range(21)]
    with busy_server(model) as (url, send):
        calls = [send(*numbered(numbers)) for numbers in wanted]
        wait_for_queue(url, 22)
    assert [call.result().tolist() for call in calls] == wanted
    assert len(model.batches) < 10


def test_one_clients_failure_spares_the_others_in_its_batch():
    model = SumScorer()
    with busy_server(model) as (url, send):
        good, bad, also_good = send(*numbered([1, 2])), send([picture(0)], ["no number"]), send(*numbered([3]))
        wait_for_queue(url, 4)
    assert good.result().tolist() == [1, 2] and also_good.result().tolist() == [3]
    with pytest.raises(DiscoError, match=r"500: ValueError.*no number"):
        bad.result()


def test_a_full_queue_refuses_at_once_and_the_client_comes_back(caplog):
    with busy_server(SumScorer(), max_queue=1) as (url, send):
        assert ask(url, "POST", "/score", wire.encode(wire.scenes_of(*numbered([1]))))[0] == 503
        call = send([picture(0, 2048, 2048)], ["0"])
        wait_until(lambda: "The queue is full" in caplog.text)
    assert call.result() == picture(0, 2048, 2048).max().item()


def test_the_request_of_a_client_that_left_is_not_scored():
    model = SumScorer()
    with busy_server(model) as (url, send):
        with connect(url) as leaving:
            leaving.request("POST", "/score", wire.encode(wire.scenes_of(*numbered(range(5)))))
            wait_for_queue(url, 2)
        wait_for_queue(url, 1)
        call = send(*numbered([9]))
    assert call.result() == 9 and model.batches == [1, 1]


def test_a_client_that_leaves_during_a_batch_shifts_nobody_elses_scores():
    model, second_batch = SumScorer(), threading.Event()
    with busy_server(model) as (url, send):
        with connect(url) as leaving:
            leaving.request("POST", "/score", wire.encode(wire.scenes_of(*numbered(range(5)))))
            wait_for_queue(url, 2)
            call = send(*numbered([9]))
            wait_for_queue(url, 3)
            first_batch, model.gate = model.gate, second_batch
            first_batch.set()
            wait_until(lambda: model.batches == [1, 6])
        wait_for_queue(url, 1)
    assert call.result() == 9


def test_bad_bodies_are_refused_and_free_their_place(monkeypatch):
    monkeypatch.setattr(server, "UPLOAD_SECONDS", 0.5)
    with serving(create_app(SumScorer(), max_queue=1)) as url:
        assert ask(url, "POST", "/score", b"not safetensors")[0] == 400
        assert ask(url, "POST", "/score", headers={"Content-Length": str(wire.MAX_BODY_BYTES + 1)})[0] == 413
        assert ask(url, "POST", "/score", headers={"Content-Length": "100"})[0] == 408
        assert RemoteScorer([url], "hpsv3")(*numbered([5])) == 5


def test_a_token_guards_every_route_and_is_never_shown(monkeypatch, caplog):
    caplog.set_level("DEBUG")
    monkeypatch.setenv(wire.TOKEN_VARIABLE, "right-secret")
    with serving(create_app(SumScorer())) as url:
        assert RemoteScorer([url], "hpsv3")(*numbered([5])) == 5
        assert ask(url, "GET", "/health")[0] == ask(url, "POST", "/score")[0] == 401
        assert ask(url, "GET", "/health", headers={"Authorization": "Bearer é"})[0] == 401
        monkeypatch.setenv(wire.TOKEN_VARIABLE, "wrong-secret")
        with pytest.raises(DiscoError, match=f"401: Set {wire.TOKEN_VARIABLE}") as refusal:
            RemoteScorer([url], "hpsv3").check()
    assert "secret" not in f"{refusal.value}{caplog.text}"


@pytest.mark.parametrize("host", ["0.0.0.0", "::"])
def test_any_address_but_loopback_needs_a_token(host, monkeypatch):
    monkeypatch.setattr(socket, "create_server", lambda address, family: address[0])  # nothing is really opened
    with pytest.raises(DiscoError, match=wire.TOKEN_VARIABLE):
        listen(host, 0)
    monkeypatch.setenv(wire.TOKEN_VARIABLE, "secret")
    assert listen(host, 0) == host


def test_a_taken_port_is_explained():
    with listen("127.0.0.1", 0) as taken, pytest.raises(DiscoError, match="Cannot listen"):
        listen(*taken.getsockname())


def test_help_loads_no_torch():
    command = [sys.executable, "-X", "importtime", "-m", "training.serve", "--help"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True)
    assert "--quantised" in result.stdout and " torch\n" not in result.stderr


@pytest.mark.slow
def test_the_real_server_gives_local_scores_to_21_clients_across_a_restart(tmp_path, caplog):
    local = load_quality("hpsv2.1", build_hpsv2(tmp_path), "cpu")
    groups = [([picture(n, 40 + n, 64), picture(n + 50) / 255], [f"{n} people", "a crowd"]) for n in range(21)]
    with reward_server("hpsv2.1", tmp_path) as url:
        remote = RemoteScorer([url], "hpsv2.1", patience=120)
        remote.check()
    with ThreadPoolExecutor(21) as clients:
        calls = [clients.submit(remote, *group) for group in groups]
        wait_until(lambda: "cannot be reached" in caplog.text)
        with reward_server("hpsv2.1", tmp_path, url.rpartition(":")[2]):
            scores = [call.result() for call in calls]
    assert scores == [pytest.approx(local(*group), abs=1e-4) for group in groups]
    assert remote.reward_scale == local.reward_scale
