from click.testing import CliRunner

from darknet_py.cli import main
from darknet_py.zoo.catalogue import published_models


def test_models_lists_the_sample_and_every_published_model():
    rows = [line.split() for line in CliRunner().invoke(main, ["models"]).stdout.splitlines()[1:]]
    assert [row[0] for row in rows] == ["digits", *published_models()]
    assert ["yolov4", "257.7", "MB", "coco"] in [row[:4] for row in rows]


def test_an_unknown_name_is_answered_with_the_known_ones():
    result = CliRunner().invoke(main, ["models", "yolov5"])
    assert result.exit_code == 2
    assert "yolov4-tiny" in result.stderr


def test_the_sample_can_be_asked_for_as_the_others_are():
    result = CliRunner().invoke(main, ["models", "digits", "digits.cfg"])
    assert [line.endswith("digits.weights") for line in result.stdout.splitlines()] == [True, True]
