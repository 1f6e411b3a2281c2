"""The metadata is in setup.cfg. This adds only what an environment marker cannot say."""

import platform
import sys
import sysconfig
from configparser import ConfigParser

from setuptools import setup

# A package is left out where it has no wheel, because building it needs a compiler and headers.
without = ()
if sys.maxsize < 2**32 or (sys.platform == "linux" and platform.libc_ver()[0] != "glibc"):
    without = ("llvmlite", "pygraphviz")
elif sysconfig.get_config_var("Py_GIL_DISABLED"):  # free-threaded Python has wheels of its own
    without = ("pygraphviz",) if sys.version_info >= (3, 14) else ("llvmlite", "pygraphviz")

metadata = ConfigParser()
metadata.read("setup.cfg")
wanted = metadata["options"]["install_requires"].strip().splitlines()
setup(install_requires=[line for line in wanted if not line.startswith(without)])
