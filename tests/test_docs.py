"""The examples of the README and the manual run, offline. Those that cannot are in ```text blocks."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PATIENCE = 300  # seconds, after which an example is waiting for something


def blocks(page, language):
    """Each fenced block's first line number and its text, without the indent that it has in a list."""
    text = page.read_text(encoding="utf-8")
    for match in re.finditer(rf"^( *)```{language}\n(.*?)^\1```$", text, re.MULTILINE | re.DOTALL):
        yield text.count("\n", 0, match.start(2)) + 1, re.sub(f"(?m)^{match[1]}", "", match[2])


def script(page):
    """The page's Python blocks, each at its own line number, so that a traceback points into the page."""
    source = ""
    for line, block in blocks(page, "python"):
        source += "\n" * (line - 1 - source.count("\n")) + block
    return source


def commands(page):
    lines = "".join(block for _, block in blocks(page, "sh")).replace("\\\n", "").splitlines()
    return [line for line in lines if line.startswith(("darknet-py ", "darknet "))]


def run(command, **options):
    variables = os.environ | {"PATH": sysconfig.get_path("scripts") + os.pathsep + os.environ["PATH"]}
    result = subprocess.run(
        command, env=variables, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=PATIENCE, **options
    )
    assert result.returncode == 0, f"{command}\n{result.stderr}"


@pytest.fixture
def reader_s_folder(empty_folder):
    (empty_folder / "photos").mkdir()
    for name in ("cfg/digits.cfg", "cfg/digits.names", "weights/digits.weights"):
        shutil.copy(ROOT / name, empty_folder)
    for name in ("photo.jpg", "photos/first.jpg", "photos/second.jpg"):
        shutil.copy(ROOT / "weights/digits.jpg", empty_folder / name)


@pytest.mark.parametrize("page", [page for page in PAGES if script(page)], ids=lambda page: page.name)
def test_python_examples(page, reader_s_folder):
    Path("examples.py").write_text(script(page), encoding="utf-8")
    run([sys.executable, "examples.py"])


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda page: page.name)
def test_commands(page, reader_s_folder):
    for command in commands(page):
        run(command, shell=True)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files(page):
    targets = re.findall(r"\]\((?!\w+:)([^)#\s]+)[^)\s]*\)", page.read_text(encoding="utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
