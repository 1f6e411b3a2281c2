"""How a Value behaves among Python's and NumPy's numbers: methods, comparisons and printing.

>>> from micrograd_nn import Value
>>> v = Value(2, label="v")
>>> v, v > 1, (v > 1) & (v > 3), f"{v:.1f}"
(Value(data=2.0, grad=0.0, label='v'), True, False, '2.0')
"""

from collections.abc import Callable
from typing import Any, NoReturn, Self, TypeVar

from .. import ops, special
from ..core.clock import began, listener
from ..core.operation import Op, numpy_side
from ..core.reals import NUMBERS
from .idioms import Idioms

V = TypeVar("V", bound=Idioms)


def _method(op: Op) -> Callable[[V], V]:
    def method(self: V) -> V:
        return self._apply(op, (self,))  # type: ignore[no-any-return]

    method.__name__, method.__qualname__ = op.name, f"Protocols.{op.name}"  # for help and pickle
    method.__doc__ = f"{op.name}(self), as a new Value."
    return method


def _of_two(f: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    def method(self: Any, other: Any) -> Any:
        """The function of this name, applied to this Value and another number."""
        return f(self, other)

    return method


def _always(setting: bool) -> property:
    def refuse_a_change(self: Any, wanted: bool) -> None:
        if bool(wanted) != setting:
            raise ValueError(
                "a single Value cannot be frozen: leave it out of the model's parameters(), "
                "or use v.detach() where no gradient should flow"
            )

    return property(lambda self: setting, refuse_a_change, doc=f"Always {setting}.")


def _as_array(name: str) -> Callable[..., Any]:
    def method(self: Any, *args: Any, **kwargs: Any) -> Any:
        return numpy_side.method(self, name, *args, **kwargs)

    method.__doc__ = f"As numpy.ndarray.{name}."
    return method


def is_truth(x: Any) -> bool:
    """Whether it is what a comparison gave, or a product of such."""
    while isinstance(x, Protocols) and x._rule is ops.mul and is_truth(x._b):
        x = x._a
    return isinstance(x, Protocols) and x._rule in ops.COMPARISONS


class Protocols(Idioms):
    """The base class of Value. It has no slots, which leaves room for attributes of your own."""

    shape, ndim, size = (), 0, 1  # as for NumPy's own numbers
    __pandas_priority__ = 5000  # so that `series * v` comes to us, as `v * series` does
    _place: Any  # where in a network this node was made, for pictures
    _is_datum = False  # whether it is a number from a row of data

    def detach(self) -> Self:
        """The same number, with no gradient flowing back through it."""
        if tape := listener():
            return tape.detached(self)  # type: ignore[no-any-return]
        node: Self = self._apply(ops.detach, (self,))
        node._remake((), None)  # so that the graph behind it can be freed
        return node

    __neg__, __abs__ = _method(ops.neg), _method(ops.abs_)
    exp, log, log1p = _method(ops.exp), _method(ops.log), _method(ops.log1p)
    sqrt, sin, cos = _method(ops.sqrt), _method(ops.sin), _method(ops.cos)
    tanh, sigmoid, softplus = _method(ops.tanh), _method(ops.sigmoid), _method(ops.softplus)
    leaky_relu = _method(ops.leaky_relu)

    def __pos__(self) -> Self:
        """The Value itself."""
        return self

    # NumPy's own numbers have these too.
    sum = mean = max = min = squeeze = item = __pos__
    reshape, ravel, flatten = map(_as_array, ["reshape", "ravel", "flatten"])
    astype, clip, copy = map(_as_array, ["astype", "clip", "copy"])
    T = real = property(__pos__)

    __mod__, __floordiv__ = _of_two(special.mod), _of_two(special.floor_divide)

    def __rmod__(self, other: Any) -> Any:
        return special.mod(other, self)

    def __rfloordiv__(self, other: Any) -> Any:
        return special.floor_divide(other, self)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        return numpy_side.ufunc(ufunc, method, inputs, options)

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return numpy_side.function(function, types, args, kwargs)

    # For an array of objects that is not one of ours, NumPy calls methods of these names.
    conjugate, fabs, rint = __pos__, __abs__, _method(special.rint)
    tan, arcsin, arccos = _method(special.tan), _method(special.arcsin), _method(special.arccos)
    sinh, cosh, arctan = _method(special.sinh), _method(special.cosh), _method(special.arctan)
    arcsinh, arccosh = _method(special.arcsinh), _method(special.arccosh)
    arctanh, expm1, exp2 = _method(special.arctanh), _method(special.expm1), _method(special.exp2)
    log2, log10, cbrt = _method(special.log2), _method(special.log10), _method(special.cbrt)
    floor = __floor__ = _method(special.floor)
    ceil = __ceil__ = _method(special.ceil)
    arctan2, hypot = _of_two(special.arctan2), _of_two(special.hypot)

    # A comparison is a node too. It acts as True or False, and lets `where` record the test.
    __lt__, __le__ = _of_two(ops.lt), _of_two(ops.le)
    __gt__, __ge__ = _of_two(ops.gt), _of_two(ops.ge)

    def __eq__(self, other: Any) -> Any:
        return ops.eq(self, other) if self._equates_numbers(other) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return ops.ne(self, other) if self._equates_numbers(other) else NotImplemented

    __hash__ = object.__hash__

    def _equates_numbers(self, other: Any) -> bool:
        """Two Values are equal only if they are one node, because programs keep nodes in sets."""
        if not isinstance(other, Protocols):
            return isinstance(other, NUMBERS)
        if other is self:  # `x != x` is the usual test for nan
            return True
        if max(self._created, other._created) >= began.get():  # without `grad`, it would be a float
            return True
        truths = is_truth(self) + is_truth(other)
        if truths == 2 or (truths and (self._is_datum or other._is_datum)):
            return True  # a comparison's result beside another, or beside a row's target
        return bool((tape := listener()) and tape.equates(self, other))

    def __and__(self, other: Any) -> Any:
        return ops.mul(self, other) != 0 if is_truth(self) else NotImplemented

    def __or__(self, other: Any) -> Any:
        return ops.maximum(self, abs(other)) != 0 if is_truth(self) else NotImplemented

    def __invert__(self) -> Any:
        if not is_truth(self):
            raise TypeError("~ needs a comparison, such as ~(v > 0), and got another Value")
        return self == 0

    __rand__, __ror__ = __and__, __or__

    def __bool__(self) -> bool:
        return bool(self._peek("branch"))

    def __int__(self) -> int:
        return int(bool(self)) if is_truth(self) else self.__float__()

    def __index__(self) -> int:
        index = self._peek("index")
        if not index.is_integer():
            raise IndexError(f"an index must be an integer, got {index}")
        return int(index)

    def __float__(self) -> NoReturn:
        self._peek("number")
        raise TypeError(
            "turning a Value into a float would drop its gradient: "
            "use mn.exp(v) in place of math.exp(v), and so on, or v.data for the plain number. "
            "An array that is to hold Values needs mn.array, as in mn.array(np.zeros(3))"
        )

    def __round__(self, digits: int | None = None) -> NoReturn:
        self._peek("number")
        call = "round(v.data)" if digits is None else f"round(v.data, {digits})"
        raise TypeError(f"rounding a Value would drop its gradient: write {call}")

    __trunc__ = __float__

    def __format__(self, spec: str) -> str:
        return format(self._peek("text"), spec) if spec else repr(self)

    def __repr__(self) -> str:
        data, label = self._peek("text"), f", label={self.label!r}" if self.label else ""
        if is_truth(self):
            return repr(bool(data))
        return f"Value(data={data}, grad={self._grad}{label})"

    # Other frameworks freeze a weight by these settings, so they must not pass unheeded.
    requires_grad, trainable, stop_gradient = _always(True), _always(True), _always(False)
