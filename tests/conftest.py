import gc
from pathlib import Path

import pytest
import torch
from hypothesis import settings

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=150, database=None)
settings.load_profile("quick")


def pytest_collection_finish():
    gc.freeze()  # loading a generator collects garbage, and need not sweep the imports each time


@pytest.fixture(scope="session")
def shared_data():
    """Files that others wrote, in a folder beside the checkout that most users lack."""
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("no outside data beside the checkout")
    return folder


@pytest.fixture
def device():
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


@pytest.fixture(autouse=True)
def _work_in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
