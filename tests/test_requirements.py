"""A package is required only where it has a wheel, so that installing never needs a C compiler."""

import shutil
import subprocess
import sys
from configparser import ConfigParser
from pathlib import Path

import pytest
from packaging.requirements import Requirement

ROOT = Path(__file__).parent.parent
PORTABLE = {"numpy", "graphviz", "matplotlib", "tqdm"}


def required(system, machine, python="3.12"):
    metadata = ConfigParser()
    metadata.read(ROOT / "setup.cfg")
    place = {"sys_platform": system, "platform_machine": machine, "python_version": python}
    listed = map(Requirement, metadata["options"]["install_requires"].strip().splitlines())
    return {r.name: r.specifier for r in listed if not r.marker or r.marker.evaluate(place)}


@pytest.mark.parametrize(
    "place, native",
    [
        (("linux", "x86_64"), {"llvmlite", "pygraphviz"}),
        (("linux", "aarch64"), {"llvmlite", "pygraphviz"}),
        (("darwin", "arm64"), {"llvmlite", "pygraphviz"}),
        (("darwin", "x86_64"), {"llvmlite", "pygraphviz"}),
        (("darwin", "x86_64", "3.14"), {"pygraphviz"}),
        (("win32", "AMD64"), {"llvmlite", "pygraphviz"}),
        (("win32", "ARM64"), set()),
        (("emscripten", "wasm32"), set()),
        (("linux", "riscv64"), set()),
        (("freebsd14", "amd64"), set()),
    ],
)
def test_native_packages_are_required_only_where_they_have_wheels(place, native):
    assert required(*place).keys() == PORTABLE | native


def test_the_llvmlite_of_an_older_numba_is_left_alone_and_intel_macs_get_their_last():
    assert "0.44.0" in required("linux", "x86_64")["llvmlite"]
    on_intel_mac = required("darwin", "x86_64")["llvmlite"]
    assert "0.45.1" in on_intel_mac and "0.46.0" not in on_intel_mac


PRETEND = """
import platform, runpy, sys, sysconfig, setuptools
platform.libc_ver = lambda: ({libc!r}, "")
sysconfig.get_config_vars()["Py_GIL_DISABLED"] = {free_threaded}
real_version, real_setup, sys.version_info = sys.version_info, setuptools.setup, {version}

def setup(**options):
    sys.version_info = real_version
    real_setup(**options)

setuptools.setup = setup
runpy.run_path("setup.py")
"""


@pytest.mark.skipif(sys.platform != "linux", reason="the C library differs only among Linuxes")
@pytest.mark.parametrize(
    "libc, free_threaded, version, native",
    [
        ("glibc", 0, (3, 13), {"llvmlite", "pygraphviz"}),
        ("", 0, (3, 13), set()),
        ("glibc", 1, (3, 13), set()),
        ("glibc", 1, (3, 14), {"llvmlite"}),
    ],
)
def test_musl_and_free_threading_leave_them_out_too(libc, free_threaded, version, native, tmp_path):
    (tmp_path / "micrograd_nn").mkdir()
    for name in "setup.py", "setup.cfg", "README.md", "micrograd_nn/__init__.py":
        shutil.copy(ROOT / name, tmp_path / name)
    code = PRETEND.format(libc=libc, free_threaded=free_threaded, version=version)
    subprocess.run([sys.executable, "-c", code, "-q", "egg_info"], cwd=tmp_path, check=True)
    written = (tmp_path / "micrograd_nn.egg-info" / "requires.txt").read_text()
    assert "numpy" in written
    assert {name for name in ("llvmlite", "pygraphviz") if name in written} == native
