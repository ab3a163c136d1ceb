import pytest
from hypothesis import settings

from recbench.process import environment
from tests.scripted import ScriptedServer

settings.register_profile("seeded", derandomize=True, max_examples=30, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("OPENAI_API_KEY", "OLLAMA_API_KEY", "VLLM_API_KEY", "MLFLOW_TRACKING_URI", "MLFLOW_EXPERIMENT_NAME"):
        monkeypatch.delenv(name, raising=False)
    with environment():  # outside a run, nothing removes the variable that a typed credential is put in
        yield


@pytest.fixture
def other_server(server):
    """It has a model of the same name."""
    scripted = ScriptedServer()
    scripted.name = server.name
    yield scripted
    scripted.stop()


@pytest.fixture
def server():
    scripted = ScriptedServer()
    yield scripted
    scripted.stop()


def pytest_collection_modifyitems(items):
    """The files with real parts take longest, so they start first and no worker is left with one at the end."""
    with_real_parts = {item.path for item in items if item.get_closest_marker("real")}
    items.sort(key=lambda item: item.path not in with_real_parts)
