import json

import pytest
from click.testing import CliRunner

from darknet_py.cli import main


def run(command):
    return CliRunner().invoke(main, [*command.split(), "--cfg", "digits.cfg", "--device", "numpy"])


@pytest.fixture(autouse=True)
def labelled_by_the_detector(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert run("detect digits.jpg --labels labels --no-save").exit_code == 0


def test_its_own_labels_score_100_in_a_table_and_plots(tmp_path):
    result = run("evaluate digits.jpg --labels labels --plots plots")
    objects = len((tmp_path / "labels/digits.txt").read_text().splitlines())
    assert result.exit_code == 0
    assert result.stdout.split()[:7] == ["id", "class", "objects", "AP", "AP50", "AP75", "AR"]
    assert result.stdout.splitlines()[-3].split() == ["all", str(objects), *["100.0"] * 4]
    assert len(list(tmp_path.glob("plots/*.png"))) == 2


def test_a_data_file_gives_the_names_and_a_bad_picture_the_exit_code(tmp_path):
    (tmp_path / "set.names").write_text("\n".join("abcdefghij"))
    (tmp_path / "set.data").write_text("names = set.names\nvalid = valid.txt")
    (tmp_path / "valid.txt").write_text("gone.jpg")
    result = run("evaluate set.data digits.jpg --labels labels --format json")
    scores = json.loads(result.stdout)
    assert (result.exit_code, scores["pictures"], scores["ap50"]) == (1, 1, pytest.approx(1))
    assert scores["classes"][0]["class_name"] in "abcdefghij"
    assert "gone.jpg" in result.stderr


def test_annotations_given_as_a_source_get_a_hint():
    result = run("evaluate instances.json")
    assert result.exit_code == 1
    assert "give COCO annotations with --labels" in result.stderr
