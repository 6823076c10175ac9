import onnx
from click.testing import CliRunner

from darknet_py.cli import main


def test_export_writes_the_named_model_at_the_size_asked_for(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    result = CliRunner().invoke(main, ["export", "--cfg", "digits", "--size", "64x32", "--decode"])
    assert result.stdout == "digits.onnx\n"
    model = onnx.load("digits.onnx")
    shapes = {
        value.name: [axis.dim_param or axis.dim_value for axis in value.type.tensor_type.shape.dim]
        for value in (*model.graph.input, *model.graph.output)
    }
    assert shapes == {"images": ["batch", 3, 32, 64], "candidates": ["batch", 2 * (4 * 2 + 8 * 4), 15]}
    assert {fact.key: fact.value for fact in model.metadata_props} == {"letterbox": "0", "diou_nms_beta": "0.6"}


def test_export_does_not_write_over_other_kinds_of_file(tmp_path):
    weights = tmp_path / "mine.weights"
    weights.write_text("precious")
    result = CliRunner().invoke(main, ["export", "--cfg", "digits", "-o", str(weights)])
    assert result.exit_code == 2
    assert "must end in .onnx" in result.stderr
    assert weights.read_text() == "precious"
