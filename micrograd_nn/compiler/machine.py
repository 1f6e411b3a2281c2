"""Compile kernels for this processor, each once, and keep the recent ones.

>>> host().width in (2, 4, 8)
True
"""

import threading
from collections.abc import Iterable
from functools import cache
from importlib.util import find_spec
from itertools import count
from typing import Any, NamedTuple

from ..tracing import TraceError
from .cache import Recent
from .ir import Kernel


class Host(NamedTuple):
    cpu: str
    features: str
    width: int  # float64s in a vector register
    depth: int  # a block of 4 by this many sums, and their operands, fit in the registers


class Code(NamedTuple):
    address: int
    owner: Any  # the code is freed when the last reference to this goes


class NoCompiler(TraceError):
    """llvmlite is not installed, as on Intel Macs."""


_lock = threading.Lock()
_cache: Recent[Code] = Recent(512)
_modules = count()


@cache
def host() -> Host:
    if not find_spec("llvmlite"):
        raise NoCompiler("llvmlite is not installed, so nothing can be compiled.")
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    features = llvm.get_host_cpu_features()
    width = 8 if features.get("avx512f") else 4 if features.get("avx") else 2
    roomy = width == 8 or not llvm.get_process_triple().startswith("x86")  # 32 registers, not 16
    return Host(llvm.get_host_cpu_name(), features.flatten(), width, 4 if roomy else 3)


@cache
def _tools(target: Host) -> tuple[Any, Any]:
    import llvmlite.binding as llvm

    triple = llvm.Target.from_triple(llvm.get_process_triple())
    machine = triple.create_target_machine(
        target.cpu, target.features, opt=1, reloc="pic", codemodel="small", jit=True
    )
    return machine, llvm.create_lljit_compiler()


def load(kernels: Iterable[Kernel]) -> dict[Kernel, Code]:
    """Machine code for each kernel. Those not seen lately are compiled together."""
    target = host()
    with _lock:
        known = {kernel: _cache.get((target, kernel)) for kernel in kernels}
        found = {kernel: code for kernel, code in known.items() if code}
        if missing := [kernel for kernel, code in known.items() if not code]:
            for kernel, code in zip(missing, _compile(missing, target), strict=True):
                found[kernel] = _cache.put((target, kernel), code)
        return found


def _compile(kernels: list[Kernel], target: Host) -> list[Code]:
    import llvmlite.binding as llvm

    names = [f"kernel{i}" for i in range(len(kernels))]
    functions = [write(name, *args) for name, (write, *args) in zip(names, kernels, strict=True)]
    wanted = {name: kernel for f in functions for name, kernel in f.helpers.items()}
    helpers = [write(name, *args) for name, (write, *args) in wanted.items()]
    declarations = sorted(set().union(*(f.declarations for f in functions + helpers)))
    bodies = [f.text() for f in functions] + [f.text("internal") for f in helpers]
    machine, linker = _tools(target)
    # The IR is written as it should run, so LLVM only picks instructions and registers.
    with (
        llvm.create_context() as context,
        llvm.parse_assembly("\n".join(declarations + bodies), context) as module,
    ):
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        image = machine.emit_object(module)
    library = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
    for name in names:
        library.export_symbol(name)
    linked = library.link(linker, f"library{next(_modules)}")
    return [Code(linked[name], linked) for name in names]
