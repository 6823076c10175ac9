import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keep compiled kernels and downloads out of the user's cache, and tests away from the published files."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DARKNET_PY_CACHE", str(tmp_path_factory.mktemp("cache")))
        patch.setenv("DARKNET_PY_OFFLINE", "1")
        yield


@pytest.fixture(scope="session")
def reference():
    """The folder of results recorded from C Darknet, with its models and photos."""
    if not os.environ.get("DARKNET_PY_REFERENCE"):
        pytest.skip("DARKNET_PY_REFERENCE is not set")
    return Path(os.environ["DARKNET_PY_REFERENCE"]).resolve()


@pytest.fixture
def empty_folder(tmp_path, monkeypatch):
    """Work in an empty folder."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture(scope="session")
def sample_photo():
    """The sample picture, as a read-only RGB array."""
    from darknet_py import load_image, zoo

    return load_image(zoo.find_image("digits.jpg")).array
