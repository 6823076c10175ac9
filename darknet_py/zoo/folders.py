"""Where shipped and downloaded files are kept."""

from pathlib import Path

from darknet_py.cache import cache_dir

_PACKAGE = Path(__file__).parents[1]
# Inside the package once installed, beside it in a checkout.
_ROOT = _PACKAGE if (_PACKAGE / "cfg").is_dir() else _PACKAGE.parent

SHIPPED_CFGS = _ROOT / "cfg"
SHIPPED_WEIGHTS = _ROOT / "weights"


def downloads_dir() -> Path:
    return cache_dir() / "models"


def first_file(*paths: Path) -> Path | None:
    return next(filter(Path.is_file, paths), None)


def stored(name: str) -> Path | None:
    """The shipped or already downloaded file of that name."""
    return first_file(SHIPPED_CFGS / name, SHIPPED_WEIGHTS / name) or first_file(downloads_dir() / name)
