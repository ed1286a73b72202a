import os
import re
import uuid

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _no_cache_at_home(tmp_path_factory):
    os.environ["DISCO_CACHE"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(autouse=True)
def _cache_of_its_own(_no_cache_at_home, monkeypatch):
    monkeypatch.setenv("DISCO_CACHE", f"{os.environ['DISCO_CACHE']}/{uuid.uuid4().hex}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """With several workers, one takes all that needs the ComfyUI server, and no file is split, so fixtures run once.

    The longest files go first, so that the workers end together.
    """
    items.sort(key=lambda item: item.path.stem not in ("test_mini", "test_ranks", "test_manual", "test_pretend_gpu"))
    for item in items:
        needs_host = item.get_closest_marker("comfy") or item.get_closest_marker("browser")
        item.add_marker(pytest.mark.xdist_group("comfy" if needs_host else item.path.stem))


def pytest_sessionfinish(session):
    """In CI only a missing GPU, or the missing optional pictures and example files, may excuse a test."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    skipped = reporter.stats.get("skipped", []) if reporter and os.environ.get("CI") else []
    if unexcused := [report.nodeid for report in skipped if not re.search("CUDA|pictures|example", report.longrepr[2])]:
        reporter.write_line(f"\nThese may not skip in CI: {unexcused}", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
