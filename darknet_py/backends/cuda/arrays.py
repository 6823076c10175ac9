"""Taking other libraries' arrays, which may lie on a GPU."""

from typing import Any

import numpy as np

from darknet_py.extras import needing

ON_A_GPU = (2, 13)  # DLPack's codes for CUDA's device memory and managed memory


def is_on_gpu(array: object) -> bool:
    return hasattr(array, "__dlpack_device__") and array.__dlpack_device__()[0] in ON_A_GPU


def adopt(array: Any, device: str = "cpu", snapshot: bool = False) -> Any:
    """A DLPack array as NumPy's or, if both it and `device` are on a GPU, as a C-contiguous CuPy array.

    A card reads such an array later, in place. Ask for a `snapshot` if its owner may overwrite it meanwhile.
    """
    if not is_on_gpu(array):
        return np.from_dlpack(array)
    with needing("An array on a GPU", '".[cuda13]"'):
        from darknet_py.backends.cuda import driver
    return driver.adopt(array, snapshot) if device.startswith("cuda") else driver.adopt(array, False).get()
