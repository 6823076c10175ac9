"""From a kernel to the address of its machine code, by way of a disk cache. Each is loaded once per process."""

import hashlib
import os
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Protocol

import llvmlite
import llvmlite.binding as llvm

from darknet_py.backends.cpu.target import Target
from darknet_py.cache import cache_dir
from darknet_py.errors import DeviceError, OutputError
from darknet_py.files import replacing
from darknet_py.locks import held_across_forks


class Compilable(Protocol):
    @property
    def target(self) -> Target: ...

    def source(self, name: str) -> str: ...


_lock = held_across_forks()  # a fork must not catch LLVM halfway
_addresses: dict[str, int] = {}


def address_of(kernel: Compilable) -> int:
    name = "k" + hashlib.sha256(f"{_code_version()} {kernel!r}".encode()).hexdigest()[:40]
    with _lock:
        if name not in _addresses:
            engine = _engine(kernel.target)
            engine.add_object_file(llvm.ObjectFileRef.from_data(_cached_object(kernel, name)))
            engine.finalize_object()
            _addresses[name] = engine.get_function_address(name)
        return _addresses[name]


def _cached_object(kernel: Compilable, name: str) -> bytes:
    """A cache that is damaged or cannot be written costs only time."""
    path = cache_dir() / "kernels" / name
    with suppress(OSError):
        stored = path.read_bytes()
        if stored[:32] == _checksum(name, stored[32:]):
            return stored[32:]
    code: bytes = _machine(kernel.target).emit_object(optimised(kernel, name))
    with suppress(OutputError), replacing(path) as draft:
        draft.write_bytes(_checksum(name, code) + code)
    return code


def _checksum(name: str, code: bytes) -> bytes:
    return hashlib.sha256(name.encode() + code).digest()


def optimised(kernel: Compilable, name: str) -> llvm.ModuleRef:
    machine = _machine(kernel.target)
    module = llvm.parse_assembly(kernel.source(name))
    module.triple, module.data_layout = machine.triple, str(machine.target_data)
    options = llvm.create_pipeline_tuning_options(speed_level=2)
    options.loop_unrolling = options.loop_vectorization = options.loop_interleaving = False  # kernels do their own
    options.slp_vectorization = False
    with llvm.create_pass_builder(machine, options) as builder, builder.getModulePassManager() as passes:
        passes.run(module, builder)
    return module


def assembly(kernel: Compilable) -> str:
    """The kernel's instructions, for any target."""
    with _lock:
        return _machine(kernel.target).emit_assembly(optimised(kernel, "kernel"))


@cache
def _code_version() -> str:
    """Changes with LLVM and with any source that could change a kernel."""
    package = Path(__file__).parents[2]
    sources = sorted([*package.glob("backends/cpu/**/*.py"), *package.glob("graph/*.py")])
    return hashlib.sha256(b"".join(map(Path.read_bytes, sources)) + llvmlite.__version__.encode()).hexdigest()


def _new_machine(target: Target) -> llvm.TargetMachine:
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    return llvm.Target.from_triple(target.triple).create_target_machine(
        target.cpu,
        target.features,
        opt=2,
        reloc="pic" if os.name != "nt" else "default",
        codemodel="small" if os.name != "nt" else "jitdefault",
        jit=True,
    )


_machine = cache(_new_machine)


@cache
def _engine(target: Target) -> llvm.ExecutionEngine:
    try:
        llvm.check_jit_execution()
    except OSError as error:
        raise DeviceError(f"this system forbids running compiled code: {error.strerror}") from error
    return llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine(target))
