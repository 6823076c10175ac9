import subprocess
import sys

import pytest

from darknet_py import cores
from tests.networks import write_network

OUTLIVING = """
import sys, threading
import numpy as np
from darknet_py import Network, cores

def work():
    threading.main_thread().join()
    network = Network.load(*sys.argv[1:], device="cpu")
    print(network.forward(np.zeros((1, network.channels, *network.size[::-1])))[0].shape[1])

cores.usable_cores = lambda: 2
threading.Thread(target=work).start()
"""


@pytest.mark.parametrize("bad", [0, 9])
def test_an_error_on_any_thread_reaches_the_caller(monkeypatch, bad):
    monkeypatch.setattr(cores, "usable_cores", lambda: 3)
    with pytest.raises(ZeroDivisionError):
        cores.fill_in_parallel(lambda part: 1 / (part - bad), range(10), 1 << 30)


def test_a_thread_that_outlives_the_main_one_can_load_and_run_large_layers(tmp_path):
    files = write_network(tmp_path, "[conv] filters=256 [conv] filters=512 size=3 pad=1")
    done = subprocess.run([sys.executable, "-c", OUTLIVING, *files], capture_output=True, text=True, check=True)
    assert done.stdout == "512\n", done.stderr
