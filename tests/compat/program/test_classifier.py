import shutil
from pathlib import Path

import pytest

from darknet_py import Classifier
from tests.compat.support import PROMPT, assert_same_text
from tests.networks import write_network

LAYERS = "[conv] filters=4 size=3 activation=linear [avgpool] [softmax]"
NAMES = ["ant", "bee", "cat", "dog"]


@pytest.fixture(autouse=True)
def ranking(project):
    """Write a classifier, and give its (name, probability) pairs for 000042.png."""
    Path("net.names").write_text("\n".join(NAMES))
    Path("net.data").write_text("classes = 4\nlabels = net.names\nvalid = valid.txt\ntop = 2\n")
    return list(Classifier(*write_network(project, LAYERS), device="numpy").classify("000042.png"))


@pytest.mark.parametrize(
    ("words", "top"),
    [("classifier predict net.data", 2), ("classifier predict -t 3 net.data", 3), ("classify", 4)],
)
def test_the_top_classes(darknet, ranking, words, top):
    lines = "".join(f"{name}: {probability:f}\n" for name, probability in ranking[:top])
    start, answer = " classes = 4, output in cfg = 4 \n", "12 10\n000042.png: Predicted in 0.000000 milli-seconds.\n"
    assert_same_text(darknet(f"{words} net.cfg net.weights 000042.png").stdout, start + answer + lines)
    done = darknet(f"{words} net.cfg net.weights", stdin="missing.png\n000042.png\n")
    assert_same_text(done.stdout, start + PROMPT * 2 + answer + lines + PROMPT)
    assert done.returncode == 1


def test_a_word_tree_names_each_parent(darknet, project):
    Path("net.tree").write_text("ant -1\nbee 0\ncat 0\ndog 0\n")
    write_network(project, f"{LAYERS} tree=net.tree")
    root, child = darknet("classifier predict net.data net.cfg net.weights 000042.png").stdout.splitlines()[-2:]
    assert root == "0, ant: 1.000000, parent: Root "
    assert child.endswith(", parent: ant ")


def test_valid_finds_the_truth_in_the_path(darknet, ranking):
    Path("valid.txt").write_text("\n".join(shutil.copy("000042.png", f"1_{name}.png") for name, _ in ranking[:3]))
    assert darknet("classifier valid net.data net.cfg net.weights").stdout == (
        " TOP calculation...\n\n0: top 1: 1.000000, top 2: 1.000000\n1: top 1: 0.500000, top 2: 1.000000"
        "\n2: top 1: 0.333333, top 2: 0.666667"
    )
