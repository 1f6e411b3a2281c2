"""NumPy arrays of Values: `mn.array`, NumPy's protocols, and look-ups.

`Value` and `Array` hand NumPy's calls to `numpy_side`. It is filled in here, so that neither has to
import the code that is built on it.
"""

from ..core.operation import numpy_side
from . import array_functions, indexing, ufuncs

numpy_side.elementwise, numpy_side.ufunc = ufuncs.operate, ufuncs.dispatch
numpy_side.function, numpy_side.method = array_functions.dispatch, array_functions.call_method
numpy_side.get, numpy_side.put = indexing.get, indexing.put
