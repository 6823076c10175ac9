"""Where downloads and compiled kernels are kept. Everything there can be deleted at any time."""

import os
from pathlib import Path

import platformdirs


def cache_dir() -> Path:
    return Path(os.environ.get("DARKNET_PY_CACHE") or platformdirs.user_cache_dir("darknet-py", appauthor=False))
