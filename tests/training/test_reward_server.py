"""Training against a real `python -m training.serve`."""

from contextlib import ExitStack
from threading import Thread

import pytest
from support.quality import build_hpsv2, reward_server
from support.runs import free_port, rows, run, saved_epochs

from disco_core.errors import DiscoError
from training.tasks.disco import FreshGroups

pytestmark = pytest.mark.hps


def test_a_run_outlives_a_restart_and_saves_when_the_server_stays_down(tmp_path, monkeypatch):
    model, port, sample = build_hpsv2(tmp_path / "hps"), free_port(), FreshGroups.groups
    options = f"--epochs 4 --quality.model hpsv2.1 --quality.servers http://127.0.0.1:{port}"
    with ExitStack() as server:
        start = lambda: server.enter_context(reward_server("hpsv2.1", model, port))  # noqa: E731

        def sample_while_the_server_crashes(source, epoch, indices):
            if epoch == 1:
                server.close()
                Thread(target=start).start()
            if epoch == 3:
                server.close()
                source.sampler.scorer.quality.patience = 0.5
            return sample(source, epoch, indices)

        monkeypatch.setattr(FreshGroups, "groups", sample_while_the_server_crashes)
        start()
        with pytest.raises(DiscoError, match=f"127.0.0.1:{port} cannot be reached"):
            run(tmp_path / "served", options)
    assert saved_epochs(tmp_path / "served") == [3]

    monkeypatch.undo()
    local = run(tmp_path / "local", f"--epochs 4 --quality.model hpsv2.1 --quality.folder {model}")
    served, in_process = (
        [row["reward/quality"] for row in rows(folder)[1:4]] for folder in (tmp_path / "served", local)
    )
    assert served == pytest.approx(in_process, abs=1e-3)
