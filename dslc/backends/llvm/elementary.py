"""Elementary functions on whole vectors, within a few last places. The C library takes one lane at a time."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from dslc.backends.llvm.function import Function, in_every_lane, vector_type
from dslc.lops.formulas import Renderer

VECTORISED = {"exp": 20, "log": 30, "tanh": 30, "pow": 100}  # with about how many plain primitives each takes
VECTORISED |= {"sinh": 40, "cosh": 30, "asin": 50, "acos": 50, "atan": 40}
LANE_BY_LANE = ("sin", "cos", "tan")


_QUARTER_TURN = float.fromhex("0x1.921fb544p+0"), 6.077100506506192e-11  # as `ln2` below


class _Format(NamedTuple):
    bits: int
    fraction: int  # bits after the point
    bias: int
    ln2: tuple[float, float]  # the first part is so short that its product with any exponent is exact
    exp_terms: int  # of each series, until the next is lost in rounding
    log_terms: int
    atan_terms: int


_FORMATS = {
    "double": _Format(64, 52, 1023, (float.fromhex("0x1.62e42feep-1"), 1.9082149292705877e-10), 13, 10, 20),
    "float": _Format(32, 23, 127, (float.fromhex("0x1.62e4p-1"), 1.4286068203094173e-06), 7, 4, 8),
}


class Elementary:
    def __init__(self, function: Function, lanes: int, cell: str, renderer: Renderer) -> None:
        self._f, self._lanes, self._renderer, self._format = function, lanes, renderer, _FORMATS[cell]
        self._numbers, self._integers = vector_type(lanes, cell), vector_type(lanes, f"i{self._format.bits}")
        # Adding this rounds to a whole number, which then stands in the lowest bits.
        self._rounder = 1.5 * 2.0**self._format.fraction

    def exp(self, x: str) -> str:
        exponent, growth = self._split_exp(self._within_range(x))
        return self._scaled(self._do("+", growth, 1), exponent)

    def _within_range(self, x: str) -> str:
        limit = (self._format.bias + self._format.fraction + 2) * math.log(2)
        return self._clamp(">", self._clamp("<", x, -limit), limit)

    def _scaled(self, fraction: str, exponent: str) -> str:
        """By two factors, since one would overflow or underflow before the result does."""
        half = self._rounded_product(exponent, 0.5)
        scaled = self._do("*", fraction, self._power_of_two(half))
        return self._do("*", scaled, self._power_of_two(self._do("-", exponent, half)))

    def tanh(self, x: str) -> str:
        """From exp(2|x|) - 1, which is formed without cancelling."""
        size = self._clamp(">", self._do("fabs", x), 20)
        excess = self._exp_less_one(self._do("+", size, size))
        return self._do("copysign", self._do("/", excess, self._do("+", excess, 2)), x)

    def _exp_less_one(self, x: str) -> str:
        exponent, growth = self._split_exp(x)
        power = self._power_of_two(exponent)
        return self._do("fmuladd", power, growth, self._do("-", power, 1))

    def _half_exp(self, x: str) -> str:
        """It overflows later than exp(x) does."""
        exponent, growth = self._split_exp(self._within_range(x))
        return self._scaled(self._do("+", growth, 1), self._do("-", exponent, 1))

    def cosh(self, x: str) -> str:
        half = self._half_exp(self._do("fabs", x))
        return self._do("+", half, self._do("/", 0.25, half))

    def sinh(self, x: str) -> str:
        do, size = self._do, self._do("fabs", x)
        excess = self._exp_less_one(self._clamp(">", size, 20))
        small = do("*", do("+", excess, do("/", excess, do("+", excess, 1))), 0.5)
        return do("copysign", do("select", do("<", size, 20), small, self._half_exp(size)), x)

    def atan(self, x: str) -> str:
        return self._do("copysign", self._angle(self._do("fabs", x), 1), x)

    def asin(self, x: str) -> str:
        return self._do("copysign", self._angle(self._do("fabs", x), self._other_leg(x)), x)

    def acos(self, x: str) -> str:
        do, angle = self._do, self._angle(self._other_leg(x), self._do("fabs", x))
        return do("select", do("<", x, 0), do("-", math.pi, angle), angle)

    def _other_leg(self, x: str) -> str:
        return self._do("sqrt", self._do("*", self._do("-", 1, x), self._do("+", 1, x)))

    def _angle(self, rise: str, run: str | float) -> str:
        """For two that are not negative. The series starts from the nearest multiple of 45 degrees."""
        do = self._do
        is_steep, is_middling = (do(">", rise, do("*", run, math.tan(n * math.pi / 8))) for n in (3, 1))

        def by_case(steep: str | float, middling: str | float, flat: str | float) -> str:
            return do("select", is_steep, steep, do("select", is_middling, middling, flat))

        slope = do("/", by_case(do("negate", run), do("-", rise, run), rise), by_case(rise, do("+", rise, run), run))
        square = do("*", slope, slope)
        series = self._polynomial(square, [(-1) ** n / (2 * n + 1) for n in range(1, self._format.atan_terms + 1)])
        return do("+", by_case(math.pi / 2, math.pi / 4, 0), do("fmuladd", do("*", slope, square), series, slope))

    def cos_and_sin(self, angle: str) -> tuple[str, str]:
        """Of doubles from 0 to a few turns."""
        do, quarters = self._do, self._rounded_product(angle, 2 / math.pi)
        rest = do("fmuladd", quarters, -_QUARTER_TURN[1], do("fmuladd", quarters, -_QUARTER_TURN[0], angle))
        square = do("*", rest, rest)
        cos, sin = (
            self._polynomial(square, [(-1) ** n / math.factorial(2 * n + odd) for n in range(1, 9)]) for odd in (0, 1)
        )
        cos, sin = do("fmuladd", square, cos, 1), do("fmuladd", do("*", rest, square), sin, rest)
        for period in (4, 2):
            quarters = do("fmuladd", do("floor", do("*", quarters, 1 / period)), -period, quarters)
            turned = (do("negate", cos), do("negate", sin)) if period == 4 else (do("negate", sin), cos)
            is_turned = do(">=", quarters, period / 2)
            cos, sin = do("select", is_turned, turned[0], cos), do("select", is_turned, turned[1], sin)
        return cos, sin

    def _split_log(self, x: str) -> tuple[str, str]:
        """A whole k and a small f, such that x is 2^k (1 + f)."""
        do, (_, fraction, bias, *_) = self._do, self._format
        subnormal = do("<", x, 2.0 ** (1 - bias))
        bits = self._as_bits(do("select", subnormal, do("*", x, 2.0**fraction), x))
        root_half = ((bias - 1) << fraction) + int((math.sqrt(2) - 1) * 2**fraction)
        bits = self._on_bits("+", bits, (bias << fraction) - root_half)
        f = do("-", self._as_number(self._on_bits("+", self._on_bits("&", bits, 2**fraction - 1), root_half)), 1)
        shifted = self._on_bits("|", self._on_bits("u>>", bits, fraction), (bias + fraction) << fraction)
        offset = 2.0**fraction + bias
        return do("-", self._as_number(shifted), do("select", subnormal, offset + fraction, offset)), f

    def log(self, x: str) -> str:
        """With s = f / (2 + f), log(1 + f) is 2 atanh(s)."""
        do, (high, low), terms, (k, f) = self._do, self._format.ln2, self._format.log_terms, self._split_log(x)
        s = do("/", f, do("+", f, 2))
        s_squared, half_square = do("*", s, s), do("*", do("*", f, f), 0.5)
        series = self._polynomial(s_squared, [2 / (2 * n + 3) for n in range(terms)])
        small = do("fmuladd", s, do("fmuladd", series, s_squared, half_square), do("*", k, low))
        result = do("fmuladd", k, high, do("-", f, do("-", half_square, small)))
        return self._unless_special(x, result)

    def _unless_special(self, x: str, logarithm: str) -> str:
        do = self._do
        result = do("select", do("<", x, math.inf), logarithm, x)
        return do("select", do(">", x, 0), result, do("select", do("==", x, 0), -math.inf, math.nan))

    def pow(self, x: str, y: str, is_for_floats: bool = False) -> str:
        """In doubles. For those, the logarithm has two parts, so that a power which a double can hold is exact."""
        do, size = self._do, self._do("fabs", x)
        result = self.exp(do("*", y, self.log(size))) if is_for_floats else self._long_exp(y, *self._long_log(size))
        result = do("select", do("&", do("==", size, 1), do("|", do("==", y, y), do(">", x, 0))), 1, result)
        is_whole, half = do("==", do("trunc", y), y), do("*", y, 0.5)
        result = do("select", do("&", is_whole, do("!=", do("trunc", half), half)), do("copysign", result, x), result)
        has_no_root = do("&", do("!=", do("trunc", y), y), do("&", do("<", x, 0), do(">", x, -math.inf)))
        return do("select", do("==", y, 0), 1, do("select", has_no_root, math.nan, result))

    def _long_sum(self, larger: str | float, smaller: str) -> tuple[str, str]:
        """The rounded sum, and what the rounding took."""
        total = self._do("+", larger, smaller)
        return total, self._do("+", self._do("-", larger, total), smaller)

    def _long_product(self, a: str, b: str | float) -> tuple[str, str]:
        product = self._do("*", a, b)
        return product, self._do("fma", a, b, self._do("negate", product))

    def _long_log(self, x: str) -> tuple[str, str]:
        do, (high, low), (k, f) = self._do, self._format.ln2, self._split_log(x)
        divisor, divisor_rest = self._long_sum(2, f)
        inverse = do("/", 1, divisor)
        s = do("*", f, inverse)
        minus_s = do("negate", s)
        s_rest = do("*", do("fma", minus_s, divisor_rest, do("fma", minus_s, divisor, f)), inverse)
        square, square_rest = self._long_product(s, s)
        cube, cube_rest = self._long_product(square, s)
        third, third_rest = self._long_product(cube, 2 / 3)
        series = self._polynomial(square, [2 / (2 * n + 5) for n in range(self._format.log_terms + 1)])
        rest = do("fma", do("fma", square_rest, s, cube_rest), 2 / 3, do("fma", cube, 2.0**-53 / 3, third_rest))
        rest = do("fma", s_rest, do("fma", square, 2, 2), do("fma", k, low, rest))
        total = do("*", k, high)
        for term in (do("+", s, s), third, do("*", do("*", cube, square), series)):
            total, lost = self._long_sum(total, term)
            rest = do("+", rest, lost)
        total, rest = self._long_sum(total, rest)
        return self._unless_special(x, total), rest

    def _long_exp(self, factor: str, x: str, x_rest: str) -> str:
        do, (high, low) = self._do, self._format.ln2
        product, lost = self._long_product(factor, x)
        within = self._within_range(product)
        lost = do("select", do("==", within, product), do("fma", factor, x_rest, lost), 0)
        exponent = self._rounded_product(within, 1 / math.log(2))
        rest, lost = self._long_sum(do("fma", exponent, -high, within), do("fma", exponent, -low, lost))
        series = self._polynomial(rest, [1 / math.factorial(n) for n in range(2, self._format.exp_terms + 2)])
        near, taken = self._long_sum(1, rest)
        small = do("fma", do("*", rest, rest), series, do("fma", lost, near, taken))
        return self._scaled(do("+", near, small), exponent)

    def _split_exp(self, x: str) -> tuple[str, str]:
        """A whole n and a small g, such that exp(x) is 2^n (1 + g)."""
        high, low = self._format.ln2
        exponent = self._rounded_product(x, 1 / math.log(2))
        rest = self._do("fmuladd", exponent, -low, self._do("fmuladd", exponent, -high, x))
        series = self._polynomial(rest, [1 / math.factorial(n) for n in range(2, self._format.exp_terms + 1)])
        return exponent, self._do("fmuladd", self._do("*", rest, rest), series, rest)

    def _polynomial(self, x: str, coefficients: Sequence[str | float]) -> str:
        """In pairs, so that few steps wait for one another."""
        pairs = zip(coefficients[::2], coefficients[1::2], strict=False)
        merged = [self._do("fmuladd", x, upper, lower) for lower, upper in pairs]
        if len(coefficients) == 2:
            return merged[0]
        return self._polynomial(self._do("*", x, x), [*merged, *coefficients[2 * len(merged) :]])

    def _clamp(self, beyond: str, x: str, limit: float) -> str:
        """NaN passes."""
        return self._do("select", self._do(beyond, x, limit), limit, x)

    def _rounded_product(self, x: str, factor: float) -> str:
        return self._do("-", self._do("fmuladd", x, factor, self._rounder), self._rounder)

    def _power_of_two(self, exponent: str) -> str:
        biased = self._as_bits(self._do("+", exponent, self._rounder + self._format.bias))
        return self._as_number(self._on_bits("<<", biased, self._format.fraction))

    def _do(self, primitive: str, *operands: str | float) -> str:
        names = [each if isinstance(each, str) else self._renderer.constant(each) for each in operands]
        return self._renderer.emit(primitive, names)

    def _on_bits(self, symbol: str, bits: str, constant: int) -> str:
        spread = in_every_lane(self._lanes, f"i{self._format.bits}", constant)
        return self._f.integer(symbol, bits, spread, self._integers)

    def _as_bits(self, number: str) -> str:
        return self._f.let(f"bitcast {self._numbers} {number} to {self._integers}")

    def _as_number(self, bits: str) -> str:
        return self._f.let(f"bitcast {self._integers} {bits} to {self._numbers}")
