"""The same network in PyTorch at its best: batch norm folded, its own activations, halves, channels last."""

from importlib.util import find_spec

import numpy as np

from benchmarks.gpu_checks.steps import Outcome, Status, Step, precisions, verdict
from tests.networks import relative_error

TOLERANCE = 2e-2  # it rounds to halves after every op


def graph_steps(setup, hardware, compiled=False):
    half = precisions(hardware)[0] == "half"
    return [Step(f"{setup.model}, batch {batch}", time_network, (batch, half, compiled)) for batch in setup.batches]


def compile_steps(setup, hardware):
    return graph_steps(setup, hardware, compiled=True)


def time_network(setup, batch, half, compiled):
    if not find_spec("torch"):
        return Outcome("PyTorch is not installed", Status.SKIPPED)
    import torch

    from benchmarks.gpu_checks.torch_module import to_module

    network = setup.load(device="numpy")
    image = np.random.default_rng(0).random((1, network.channels, *network.size[::-1]), np.float32)
    where = {"device": "cpu" if setup.is_emulated else f"cuda:{setup.index}", "memory_format": torch.channels_last}
    where["dtype"] = torch.float16 if half else torch.float32
    module, x = to_module(network.model).to(**where), torch.from_numpy(image.repeat(batch, axis=0)).to(**where)
    torch.backends.cudnn.benchmark = True
    with torch.no_grad():
        forward = torch.compile(module, dynamic=False, fullgraph=True) if compiled else module
        if setup.is_emulated:
            outputs, seconds = forward(x), setup.seconds(lambda: forward(x))
        else:
            outputs, seconds = _under_a_graph(setup, forward, x)
    error = max(map(relative_error, (output[:1].float().cpu().numpy() for output in outputs), network.forward(image)))
    text = f"{seconds * 1e3:.3f} ms in PyTorch {torch.__version__}, off by {error:.1e}"
    return Outcome(text, batch=batch, seconds=seconds) if error < TOLERANCE else verdict(False, text)


def _under_a_graph(setup, forward, x):
    import torch

    torch.cuda.set_device(x.device)
    stream, graph, count = torch.cuda.Stream(), torch.cuda.CUDAGraph(), max(2, 64 // len(x))
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        for _ in range(3):  # cuDNN picks its kernels, and torch.compile makes its own
            forward(x)
    with torch.cuda.graph(graph, stream=stream):
        outputs = forward(x)

    def replay():
        for _ in range(count):
            graph.replay()
        torch.cuda.synchronize()

    return outputs, setup.seconds(replay) / count
