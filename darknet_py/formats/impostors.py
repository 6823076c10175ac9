"""Recognising, by their first bytes, the files that people have in place of the one that they wanted."""

import re

FAILED_DOWNLOADS = {
    rb"\s*<(?i:!doctype|html|\?xml|head)": "a web page: the download failed, so fetch the raw file again",
    rb"version https://git-lfs": "a Git LFS pointer in place of the file itself: run 'git lfs pull'",
}

NOT_WEIGHTS = {
    **FAILED_DOWNLOADS,
    rb"PK\x03\x04": "a PyTorch checkpoint or another zip archive, not Darknet weights",
    rb"\x80(\x02\x8a\nl|\x02}q|[\x04\x05]\x95)": "a PyTorch checkpoint or another pickle, not Darknet weights",
    rb'.{4}\0{4}{"': "a safetensors file, not Darknet weights",
    rb"\x08.[\x12\x3a]": "an ONNX model, not Darknet weights",
    rb"\x89HDF": "a Keras (HDF5) model, not Darknet weights",
    rb"\x1f\x8b\x08|7z\xbc\xaf|Rar!": "a compressed archive: unpack it",
    rb"\xff\xd8\xff|\x89PNG": "a picture, not weights",
    rb"\s*(\[net|#)[^\0]*\Z": "a cfg, not weights: give the cfg first and the weights second",
    rb"[\s -~]+\Z": "text, not weights: open it, since it may say why a download failed",
}


def recognise(start: bytes, kinds: dict[bytes, str]) -> str | None:
    start = start.removeprefix(b"\xef\xbb\xbf")
    return next((f"this is {kind}" for mark, kind in kinds.items() if re.match(mark, start, re.DOTALL)), None)
