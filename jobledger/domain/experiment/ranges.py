"""A numeric parameter: NNI's nine distributions, each as a map from the unit interval."""

import math
from decimal import Decimal
from functools import cached_property
from statistics import NormalDist

#: What each type's `_value` lists.
ARGUMENTS = {
    "randint": ("low", "high"),
    "uniform": ("low", "high"),
    "quniform": ("low", "high", "q"),
    "loguniform": ("low", "high"),
    "qloguniform": ("low", "high", "q"),
    "normal": ("mu", "sigma"),
    "qnormal": ("mu", "sigma", "q"),
    "lognormal": ("mu", "sigma"),
    "qlognormal": ("mu", "sigma", "q"),
}
_NORMAL = NormalDist()
#: A normal distribution is cut at this many sigmas, which leaves out two draws in a billion.
_SIGMAS = 6
_TAIL = _NORMAL.cdf(-_SIGMAS)


class Range:
    """Raises `ValueError`, in a user's words, for arguments that make no distribution."""

    def __init__(self, type: str, first: float, second: float, q: float | None = None) -> None:
        self.type, self._is_log, self._is_normal = type, "log" in type, "normal" in type
        self._first, self._second, self._q = first, second, q
        if q is not None and q <= 0:
            raise ValueError(f"q must be above 0, not {q:g}")
        if type == "randint":
            self.low, self.high = self._whole_bounds(math.ceil(first), math.ceil(second))
        elif self._is_normal:
            self.low, self.high = self._normal_bounds(first, second)
        else:
            self.low, self.high = self._bounds(float(first), float(second))
        if not math.isfinite((abs(self.low) + abs(self.high)) / (q or 1)):
            raise ValueError("its values are too large, or too many, to compute with")

    @staticmethod
    def _whole_bounds(low: int, high: int) -> tuple[float, float]:
        if low >= high:
            raise ValueError(f"it is empty, as high is left out: [{low}, {low + 1}] gives {low}")
        if max(-low, high) > 1 << 63:
            raise ValueError("its bounds must fit in 64 bits")
        return low, high - 1

    def _normal_bounds(self, mu: float, sigma: float) -> tuple[float, float]:
        if sigma <= 0:
            raise ValueError(f"sigma must be above 0, not {sigma:g}")
        low, high = mu - _SIGMAS * sigma, mu + _SIGMAS * sigma
        if self._is_log and max(-low, high) > 700:
            raise ValueError("its values are out of range: mu and sigma are those of the logarithm")
        return (math.exp(low), math.exp(high)) if self._is_log else (low, high)

    def _bounds(self, low: float, high: float) -> tuple[float, float]:
        if low > high:
            raise ValueError(f"low, {low:g}, is above high, {high:g}: swap them")
        if self._is_log and low <= 0:
            raise ValueError(f"low must be above 0, not {low:g}: give values, not their logarithms")
        return low, high

    @cached_property
    def size(self) -> int | None:
        """How many values it has. None if it is continuous."""
        if self.type == "randint":
            return int(self.high - self.low) + 1
        if self._q is None:
            return 1 if self.low == self.high else None
        return max(math.ceil(self.high / self._q - 0.5) - self._lowest + 1, 1)

    @cached_property
    def _lowest(self) -> int:
        """The first multiple of q that more than a single point rounds to."""
        assert self._q
        if self.low == self.high:
            return round(self.low / self._q)
        return math.floor(self.low / self._q + 0.5)

    @property
    def is_even(self) -> bool:
        """Whether its values are as likely as each other. A `quniform`'s two ends count as so."""
        return self.size == 1 or self.type in ("randint", "quniform")

    def nth(self, index: int) -> float:
        """Its values from the least up, if it has a `size`."""
        if self._q is None:
            return self.low + index
        # In decimal, three tenths is 0.3.
        value = float((self._lowest + index) * Decimal(repr(self._q)))
        return value if self._is_normal else min(max(value, self.low), self.high)

    def index_at(self, quantile: float) -> int:
        assert self.size
        if self._q is None:
            index = int(quantile * self.size)
        else:
            index = round(self._unrounded(quantile) / self._q) - self._lowest
        return min(max(index, 0), self.size - 1)

    def at(self, quantile: float) -> float:
        """The value that this share of draws lies below."""
        return self.nth(self.index_at(quantile)) if self.size else self._unrounded(quantile)

    def quantile_of(self, value: object) -> float | None:
        """The inverse of `at`. None for a value that lies outside."""
        if isinstance(value, bool) or not isinstance(value, int | float):
            return None
        half = (self._q or 0) / 2
        slack = half if self._is_normal else 0
        if not self.low - slack <= value <= self.high + slack:
            return None
        if self.type == "randint":
            return (value - self.low + 0.5) / (self.high - self.low + 1)
        middle = round(value / self._q) * self._q if self._q else value
        return (self._share_below(middle - half) + self._share_below(middle + half)) / 2

    def _scaled(self, value: float) -> float:
        return math.log(value) if self._is_log else value

    def _unrounded(self, quantile: float) -> float:
        if self._is_normal:
            sigmas = _NORMAL.inv_cdf(min(max(quantile, _TAIL), 1 - _TAIL))
            value = self._first + self._second * sigmas
        else:
            low, high = self._scaled(self.low), self._scaled(self.high)
            value = low + (high - low) * quantile
        return min(max(math.exp(value) if self._is_log else value, self.low), self.high)

    def _share_below(self, value: float) -> float:
        value = self._scaled(min(max(value, self.low), self.high))
        if self._is_normal:
            return _NORMAL.cdf((value - self._first) / self._second)
        low, high = self._scaled(self.low), self._scaled(self.high)
        return (value - low) / (high - low) if low < high else 0.5
