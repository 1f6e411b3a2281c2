"""Compile kernels for this processor, each once, and keep the recent ones.

>>> host().width in (2, 4, 8)
True
"""

import os
import threading
from collections.abc import Iterable
from functools import cache
from itertools import count
from typing import Any, NamedTuple

from ...graph.tape import TraceError
from ..cache import Recent
from .builder import Function, Kernel


class Host(NamedTuple):
    cpu: str
    features: str
    width: int  # float64s in a vector register
    depth: int  # a block of 4 by this many sums, and their operands, fit in the registers


class Code(NamedTuple):
    address: int
    owner: Any  # the code is freed when the last reference to this goes


class NoCompiler(TraceError):
    """llvmlite is missing, or cannot make code that runs here."""


_lock = threading.Lock()
_cache: Recent[Code] = Recent(512)
_modules = count()


@cache
def host() -> Host:
    """This processor, once llvmlite has shown that it can compile for it."""
    try:
        import llvmlite.binding as llvm

        if llvm.llvm_version_info < (15,):
            raise ImportError("it is older than 0.44")
        with _lock:
            llvm.initialize_native_target()
            llvm.initialize_native_asmprinter()
            features = llvm.get_host_cpu_features()
            width = 8 if features.get("avx512f") else 4 if features.get("avx") else 2
            roomy = width == 8 or not llvm.get_process_triple().startswith("x86")  # 32 registers
            target = Host(llvm.get_host_cpu_name(), features.flatten(), width, 4 if roomy else 3)
            _compile([(_trial,)], target)
    except Exception as error:  # a broken install, or a version that we do not know, fails anyhow
        cause = " ".join(str(error).split())
        raise NoCompiler(
            f"Nothing can be compiled without a working llvmlite ({cause:.200})."
        ) from error
    return target


def _trial(name: str) -> Function:
    f = Function(name, "double", x="ptr")
    f.ret(f.call_c("sin", f.args[0].load() + 0.5))
    return f


@cache
def _tools(target: Host) -> tuple[Any, Any]:
    import llvmlite.binding as llvm

    # Small code reaches its constants by 32-bit offsets. JITLink keeps the two together, where
    # LLVM's older linker may not, and aborts. Windows has only that one, so takes large code.
    windows = os.name == "nt"
    model = "jitdefault" if windows else "small"
    machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        target.cpu, target.features, opt=1, reloc="pic", codemodel=model, jit=True
    )
    return machine, llvm.create_lljit_compiler(use_jit_link=not windows)


def _context(llvm: Any) -> Any:
    if llvm.llvm_version_info >= (17,):
        return llvm.create_context()
    # llvmlite 0.44 has only a global switch for opaque pointers, which would reach Numba too.
    return llvm.ContextRef(llvm.ffi.lib.LLVMPY_ContextCreate(True))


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
    context = _context(llvm)
    try:
        with llvm.parse_assembly("\n".join(declarations + bodies), context) as module:
            module.triple, module.data_layout = machine.triple, str(machine.target_data)
            module.verify()
            image = machine.emit_object(module)
        context.close()
    finally:
        # After Ctrl-C the traceback may hold a module, which would crash without its context.
        context.detach()
    library = llvm.JITLibraryBuilder().add_object_img(image).add_current_process()
    for name in names:
        library.export_symbol(name)
    linked = library.link(linker, f"library{next(_modules)}")
    return [Code(linked[name], linked) for name in names]
