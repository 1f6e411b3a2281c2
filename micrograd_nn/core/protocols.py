"""How a Value behaves among Python's and NumPy's numbers: checks, comparisons and printing.

>>> from micrograd_nn import Value
>>> v = Value(2, label="v")
>>> v, v > 1, (v > 1) & (v > 3), f"{v:.1f}"
(Value(data=2.0, grad=0.0, label='v'), True, False, '2.0')
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from .. import ops
from ..graph import view
from . import special
from .clock import began, listener, listeners
from .idioms import Idioms
from .operation import Op, numpy_side
from .reals import NO_GRADIENT, NUMBERS, number

if TYPE_CHECKING:
    from ..engine import Value


def _method(op: Op) -> Callable[[Any], Value]:
    def method(self: Any) -> Value:
        return self._engine._unary(op, self)  # type: ignore[no-any-return]

    method.__name__, method.__qualname__ = op.name, f"Protocols.{op.name}"  # for help and pickle
    method.__doc__ = f"{op.name}(self), as a new Value."
    return method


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

    def _accept(self, data: Any, children: Iterable[Value], name: str) -> None:
        """The rarer things that `Value(...)` can be given."""
        if isinstance(data, Protocols) and (tape := listener()):
            tape.leaf(self, data)
        else:
            self._data = number(data)
        if children := tuple(children):
            self._make_by_hand(children)
        if name:
            self._op = name

    def _apply(self, op: Op, inputs: Sequence[Any]) -> Value:
        """Any operation on any mix of Values and floats."""
        engine = self._engine
        if len(inputs) == 1:
            return engine._unary(op, self)  # type: ignore[no-any-return]
        if len(inputs) == 2:
            constant = op is ops.pow_ and type(inputs[1]) is float
            return engine._binary(ops.power if constant else op, *inputs)  # type: ignore[no-any-return]
        sources, numbers = view.split(inputs)
        return engine._record(op, op.forward(*numbers), sources, numbers)  # type: ignore[no-any-return]

    def _peek(self, how: str) -> float:
        """The number, for a use that the graph will not record."""
        if listeners and (tape := listener()):
            tape.peek(self, how)
        return self._data

    @property
    def data(self) -> float:
        """The number itself."""
        if listeners and (tape := listener()):
            return tape.read(self, "data")  # type: ignore[no-any-return]
        return self._data

    @data.setter
    def data(self, data: Any) -> None:
        if listeners and (tape := listener()):
            tape.write(self, "data", data)
        else:
            self._data = data if type(data) is float else number(data)

    @property
    def grad(self) -> float:
        """The slope by this number of the Value on which `backward` was called."""
        if listeners and (tape := listener()):
            return tape.read(self, "grad")  # type: ignore[no-any-return]
        return self._grad

    @grad.setter
    def grad(self, grad: Any) -> None:
        grad = NO_GRADIENT if grad is None else grad  # how PyTorch clears one
        if listeners and (tape := listener()):
            tape.write(self, "grad", grad)
        else:
            self._grad = grad if type(grad) is float else number(grad)

    def detach(self) -> Value:
        """The same number, with no gradient flowing back through it."""
        if listener():  # compiled code must still follow the number
            return self._apply(ops.detach, [self])
        return self._engine.Value(self._data, _op="detach")  # type: ignore[no-any-return]

    exp, log, log1p = _method(ops.exp), _method(ops.log), _method(ops.log1p)
    sqrt, sin, cos = _method(ops.sqrt), _method(ops.sin), _method(ops.cos)
    sigmoid, softplus = _method(ops.sigmoid), _method(ops.softplus)
    leaky_relu, __abs__ = _method(ops.leaky_relu), _method(ops.abs_)

    def __pos__(self) -> Any:
        """The Value itself."""
        return self

    # NumPy's own numbers have these too.
    sum = mean = max = min = squeeze = item = __pos__
    reshape, ravel, flatten = map(_as_array, ["reshape", "ravel", "flatten"])
    astype, clip, copy = map(_as_array, ["astype", "clip", "copy"])
    T = property(__pos__)

    def __mod__(self, other: Any) -> Any:
        return special.mod(self, other)

    def __rmod__(self, other: Any) -> Any:
        return special.mod(other, self)

    def __floordiv__(self, other: Any) -> Any:
        return special.floor_divide(self, other)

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

    def arctan2(self, x: Any) -> Any:
        """The angle of the point (x, self)."""
        return special.arctan2(self, x)

    def hypot(self, y: Any) -> Any:
        """The distance of the point (self, y) from the origin."""
        return special.hypot(self, y)

    # A comparison is a node too. It acts as True or False, and lets `where` record the test.

    def __lt__(self, other: Any) -> Any:
        return ops.lt(self, other)

    def __le__(self, other: Any) -> Any:
        return ops.le(self, other)

    def __gt__(self, other: Any) -> Any:
        return ops.gt(self, other)

    def __ge__(self, other: Any) -> Any:
        return ops.ge(self, other)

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
        if max(self._birth, other._birth) >= began.get():  # without `grad`, it would be a float
            return True
        if (is_truth(self) and (other._is_datum or is_truth(other))) or (
            self._is_datum and is_truth(other)
        ):
            return True  # a truth beside another, or beside a row's target
        self._peek("identity")
        return False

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
            raise IndexError(f"an index must be a whole number, got {index}")
        return int(index)

    def __float__(self) -> NoReturn:
        self._peek("number")
        raise TypeError(
            "turning a Value into a float would drop its gradient: "
            "use mn.exp(v) in place of math.exp(v), and so on, or v.data for the plain number. "
            "An array that is to hold Values needs mn.array, as in mn.array(np.zeros(3))"
        )

    def __round__(self, digits: int | None = None) -> NoReturn:
        self.__float__()

    __trunc__ = __float__

    def __format__(self, spec: str) -> str:
        return format(self._peek("text"), spec) if spec else repr(self)

    def __repr__(self) -> str:
        data, label = self._peek("text"), f", label={self.label!r}" if self.label else ""
        if is_truth(self):
            return repr(bool(data))
        return f"Value(data={data}, grad={self._grad}{label})"
