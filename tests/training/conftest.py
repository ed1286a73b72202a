import pytest
from support.pipelines import build_flux_pipeline
from support.runs import run


@pytest.fixture(scope="session")
def flux_folder(tmp_path_factory):
    return build_flux_pipeline(tmp_path_factory.mktemp("flux"))


@pytest.fixture(scope="session")
def finished(tmp_path_factory):
    """A short run of the miniature. Copy it before changing it."""
    return run(tmp_path_factory.mktemp("finished"), curves=True)
