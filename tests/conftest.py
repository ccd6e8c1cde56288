import gc
import os

import hypothesis
import pytest
import torch

hypothesis.settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
hypothesis.settings.load_profile("seeded")
pytest.register_assert_rewrite("runs")
torch.set_num_threads(1)
# A test that names a bucket and forgets the fixture `s3` reaches no cloud.
os.environ |= {"AWS_ENDPOINT_URL": "http://127.0.0.1:1", "AWS_EC2_METADATA_DISABLED": "true"}


@pytest.fixture(autouse=True, scope="session")
def own_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(autouse=True, scope="session")
def no_waiting_for_the_disk():
    """No test cuts the power. Commands that the tests start still sync."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(os, "fsync", os.fstat)
        yield


@pytest.fixture(autouse=True, scope="session")
def imports_are_no_garbage():
    gc.freeze()


@pytest.fixture(autouse=True)
def toys_are_trusted(request, monkeypatch):
    """To compare copies of an environment takes as long as a small run, so most quick tests do without."""
    about_them = request.path.parent.name == "tasks" or request.path.name == "test_plan.py"
    if not (about_them or request.node.get_closest_marker("slow")):
        monkeypatch.setattr("habitus.tasks.habits.Checkup.compare_copies", lambda *_: None)


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def s3():
    from stores import s3_server

    with s3_server() as server:
        yield server


@pytest.fixture
def out(tmp_path):
    return tmp_path / "run"
