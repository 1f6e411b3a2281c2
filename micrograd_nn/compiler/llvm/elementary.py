"""exp, log, sin and their relatives for whole vectors, which the C library cannot do.

Each shrinks its argument to a short range, sums a series there, and undoes the
shrinking. All are within 4 ulp, with or without a fused multiply-add.

>>> sum(_pieces(_LN2, 2)) == math.log(2)
True
"""

import math
from collections.abc import Sequence
from fractions import Fraction

from .builder import Reg

_LN2 = Fraction("0.69314718055994530941723212145817656807550013436025")
_HALF_PI = Fraction("1.57079632679489661923132169163975144209858469968755")
_ROUNDER = 1.5 * 2**52  # adding it rounds to an integer, and leaves that in the low bits
_ROUNDER_BITS = 0x4338 << 48
_BIAS = 1023  # of a float's exponent
_PADE = [math.comb(6, n) / math.perm(12, n) for n in range(7)]
_LARGE_ANGLE = 2.0**14


def _pieces(constant: Fraction, count: int) -> list[float]:
    """Floats that sum to the constant. All but the last times a 15-bit number are exact."""
    pieces = []
    for _ in range(count - 1):
        mantissa, exponent = math.frexp(constant)
        pieces.append(math.ldexp(round(mantissa * 2**38), exponent - 38))
        constant -= Fraction(pieces[-1])
    return [*pieces, float(constant)]


def _polynomial(x: Reg, coefficients: Sequence[float]) -> Reg:
    """Estrin's scheme: pairs of terms, then pairs of pairs, for a short critical path."""
    terms = [x.like(c) for c in coefficients]
    while len(terms) > 1:
        pairs = [high.fma(x, low) for low, high in zip(terms[::2], terms[1::2], strict=False)]
        terms = pairs + terms[2 * len(pairs) :]
        x = x * x
    return terms[0]


def _reduce(x: Reg, period: Fraction, count: int, offset: int) -> tuple[Reg, Reg]:
    """For x = k * period + r: an integer whose low bits are k + offset, and the small r."""
    rounded = x.fma(float(1 / period), _ROUNDER + offset)
    k = rounded - (_ROUNDER + offset)
    for piece in _pieces(period, count):
        x = k.fma(-piece, x)
    return rounded.cast("i64"), x


def _power_of_two(exponent: Reg) -> Reg:
    """2 ** (exponent - _BIAS), from the low bits alone."""
    return (exponent << 52).cast("double")


def _exp_parts(x: Reg, offset: int) -> tuple[Reg, Reg, Reg]:
    """k + offset, even and odd, where exp(x) = 2**k * (1 + even + odd) / (1 + even - odd).

    It is Padé's approximation. A function that must divide anyway does so only once.
    """
    k, r = _reduce(x, _LN2, 2, offset)
    square = r * r
    return k, square * _polynomial(square, _PADE[2::2]), r * _polynomial(square, _PADE[1::2])


def exp(x: Reg) -> Reg:
    k, even, odd = _exp_parts(x.at_least(-746.0).at_most(710.0), 2 * _BIAS)
    # Scaling in two steps lets the result overflow and underflow as it should.
    half = k.shift_in_zeros(1)
    scale = _power_of_two(half)
    return ((odd + odd) / (even - odd + 1.0)).fma(scale, scale) * _power_of_two(k - half)


def _decay(x: Reg) -> tuple[Reg, Reg]:
    """exp(-|x|) as a ratio. Both sides are lifted, so that the upper is never subnormal."""
    k, even, odd = _exp_parts((-abs(x)).at_least(-746.0), _BIAS + 64)
    scale = _power_of_two(k)
    return (even + odd).fma(scale, scale), (even - odd).fma(2.0**64, 2.0**64)


def tanh(x: Reg) -> Reg:
    size = abs(x).at_most(20.0)
    k, even, odd = _exp_parts(size + size, _BIAS)
    scale = _power_of_two(k)
    less = scale - 1.0
    upper = less.fma(even, (scale + 1.0).fma(odd, less))
    return x.f.intrinsic("copysign", upper / (upper + (even - odd).fma(2.0, 2.0)), x)


def sigmoid(x: Reg) -> Reg:
    upper, lower = _decay(x)
    return x.test("oge", 0.0).select(lower, upper) / (upper + lower)


def softplus(x: Reg) -> Reg:
    """With q = exp(-|x|), log(1 + q) is 2 atanh(q / (2 + q)), or else log(2) more than that of
    (q - 1) / 2, whichever is nearer 0."""
    upper, lower = _decay(x)
    large = abs(x).test("olt", math.asinh(1))  # where q is above sqrt(2) - 1
    lower_share = large.select(1.5, 1.0)
    twice = large.select(upper - lower, upper) / lower.fma(lower_share, upper * 0.5)
    square = twice * twice
    series = _polynomial(square, [1 / (n * 2 ** (n - 1)) for n in range(3, 21, 2)])
    log1p = (twice * square).fma(series, twice)
    return x.at_least(0.0) + (log1p + large.select(float(_LN2), 0.0))


def _log1p_near_zero(x: Reg) -> Reg:
    """log(1 + x) = 2 atanh(s) with s = x / (2 + x), arranged so that x itself leads."""
    s = x / (x + 2.0)
    square = s * s
    return s.fma(square.fma(_polynomial(square, [2 / n for n in range(3, 23, 2)]), -x), x)


def log(x: Reg) -> Reg:
    tiny = x.test("olt", 2.0**-1022)
    bits = tiny.select(x * 2.0**54, x).cast("i64")
    k = (bits - x.like(math.sqrt(0.5)).cast("i64")) >> 52
    near_one = (bits - (k << 52)).cast("double")
    power = (k + _ROUNDER_BITS).cast("double") - tiny.select(_ROUNDER + 54, _ROUNDER)
    high, low = _pieces(_LN2, 2)
    result = power.fma(high, power.fma(low, _log1p_near_zero(near_one - 1.0)))
    special = x.test("oeq", 0.0).select(-math.inf, x.test("olt", 0.0).select(math.nan, x))
    return (x.test("ogt", 0.0) & x.test("olt", math.inf)).select(result, special)


def log1p(x: Reg) -> Reg:
    total = x + 1.0
    lost = (x - (total - 1.0)) / total  # what rounding took from 1 + x
    return log(total) + lost.test("ord", 0.0).select(lost, 0.0)


_WAVE = [(-1) ** (n // 2) / math.factorial(n) for n in range(24)]


def _sine_near_zero(x: Reg, degree: int) -> Reg:
    square = x * x
    return (x * square).fma(_polynomial(square, _WAVE[3:degree:2]), x)


def _cosine_near_zero(x: Reg, degree: int) -> Reg:
    square = x * x
    return square.fma(_polynomial(square, _WAVE[2:degree:2]), 1.0)


def _any_wave(x: Reg, quarter_turns: int, name: str) -> Reg:
    k, r = _reduce(x, _HALF_PI, 3, quarter_turns)
    size = (k & 1).test("eq", 0).select(_sine_near_zero(r, 18), _cosine_near_zero(r, 18))
    result = (size.cast("i64") ^ ((k & 2) << 62)).cast("double")
    return x.f.either(abs(x).test("ogt", _LARGE_ANGLE), lambda: x.f.call_c(name, x), lambda: result)


def _wave(x: Reg, quarter_turns: int, name: str, reach: float) -> Reg:
    """One number within `reach` of 0 needs no shrinking, which halves the wait for its result."""
    if x.width > 1:
        return _any_wave(x, quarter_turns, name)
    near = _cosine_near_zero(x, 20) if quarter_turns else _sine_near_zero(x, 24)
    far = abs(x).test("ogt", reach)
    return x.f.either(far, lambda: _any_wave(x, quarter_turns, name), lambda: near)


def sin(x: Reg) -> Reg:
    return _wave(x, 0, "sin", reach=1.6)


def cos(x: Reg) -> Reg:
    return _wave(x, 1, "cos", reach=1.1)
