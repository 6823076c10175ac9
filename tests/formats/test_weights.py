import gzip
import io
import os
import pickle
import struct
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from darknet_py.errors import WeightsError
from darknet_py.formats.weights import HEADER, WeightsFile

VALUES = st.lists(st.floats(0.125, 1024, width=32) | st.floats(-1024, -0.125, width=32), min_size=1, max_size=20)
HEADERS = [
    HEADER,
    struct.pack("<3iq", 0, 2, 0, 2**33),
    struct.pack("<4i", 0, 1, 0, 6400),
    struct.pack("<3fi", 0.001, 0.9, 0.0005, 6400),  # the oldest files start with training settings
    struct.pack("<4i", 0, 2, 0, 6400),  # these two have the size of the other version, as converters write them
    struct.pack("<3iq", 0, 1, 0, 6400),
]


def opened(folder, content):
    (folder / "a.weights").write_bytes(content)
    return closing(WeightsFile(folder / "a.weights"))


def zip_archive():
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("archive/data.pkl", "")
    return content.getvalue()


@given(st.sampled_from(HEADERS), VALUES, st.data())
def test_values_are_read_back_after_any_header(tmp_path, header, values, data):
    with opened(tmp_path, header + np.array(values, "<f4").tobytes()) as file:
        assert file.fit(len(values))
        assert file.other_format() is None
        start = data.draw(st.integers(0, len(values) - 1))
        assert file.read(start, len(values) - start).tolist() == values[start:]


@given(st.sampled_from(HEADERS[:4]), VALUES, st.integers(-9, 9).filter(bool))
def test_no_other_length_fits(tmp_path, header, values, change):
    content = header + np.array([1, 1, 1, *values], "<f4").tobytes()
    with opened(tmp_path, (content + bytes(9))[: len(content) + change]) as file:
        assert not file.fit(3 + len(values))


@pytest.mark.parametrize(
    ("content", "kind"),
    [
        (b"\xef\xbb\xbf\r\n<!DOCTYPE html><html>", "a web page"),
        (b"<?xml version='1.0'?><Error>", "a web page"),
        (b"version https://git-lfs.github.com/spec/v1\n", "a Git LFS pointer"),
        (zip_archive(), "a PyTorch checkpoint"),
        (pickle.dumps(0x1950A86A20F9469CFC6C, 2), "a PyTorch checkpoint"),
        (pickle.dumps({"model": 1}, 5), "a PyTorch checkpoint"),
        (b"\x08\x07\x12\x07pytorch", "an ONNX model"),
        (b"\x08\x0a\x3a\x80\x01", "an ONNX model"),
        (struct.pack("<q", 96) + b'{"conv.weight"', "a safetensors file"),
        (b"\x89HDF\r\n", "a Keras"),
        (gzip.compress(HEADER, mtime=0), "a compressed archive"),
        (b"\xff\xd8\xff\xe0", "a picture"),
        (b"[net]\n", "a cfg, not weights: give the cfg first"),
        (b"404: Not Found", "text, not weights"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_other_files_are_recognised(tmp_path, content, kind):
    with opened(tmp_path, content) as file:
        assert file.other_format().startswith(f"this is {kind}")


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf, 3e38])
def test_values_that_no_network_can_use_are_refused(tmp_path, value):
    content = HEADER + np.array([1, value, 2], "<f4").tobytes()
    with opened(tmp_path, content) as file, pytest.raises(WeightsError, match=r"a\.weights: holds NaN"):
        file.read(0, 3)


def test_a_file_that_shrinks_while_it_is_read_is_refused(tmp_path):
    with opened(tmp_path, HEADER + bytes(40)) as file:
        file.path.write_bytes(HEADER)
        with pytest.raises(WeightsError, match="became shorter"):
            file.read(0, 10)


@pytest.mark.skipif(not Path("/dev/fd").exists(), reason="this system has no paths for pipes")
def test_a_pipe_is_not_called_empty():
    reading, writing = os.pipe()
    with os.fdopen(reading), os.fdopen(writing, "w"), pytest.raises(WeightsError, match="is a pipe"):
        WeightsFile(f"/dev/fd/{reading}")
