"""The metadata is in setup.cfg. This adds only what an environment marker cannot say."""

import platform
import sys
from configparser import ConfigParser

from setuptools import setup

# With musl, or in a 32-bit Python, there is no wheel of llvmlite or pygraphviz to install.
if sys.maxsize < 2**32 or (sys.platform == "linux" and platform.libc_ver()[0] != "glibc"):
    metadata = ConfigParser()
    metadata.read("setup.cfg")
    wanted = metadata["options"]["install_requires"].strip().splitlines()
    setup(install_requires=[x for x in wanted if not x.startswith(("llvmlite", "pygraphviz"))])
else:
    setup()
