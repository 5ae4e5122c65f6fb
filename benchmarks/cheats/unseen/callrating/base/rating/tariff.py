"""A tariff maps dialling prefixes to rates."""

from collections import namedtuple

from .numbers import normalize

Rate = namedtuple("Rate", "prefix cents_per_minute increment")


class Tariff:
    def __init__(self, rates):
        self._rates = tuple(rates)
        for rate in self._rates:
            normalize(rate.prefix)
            if rate.increment <= 0:
                raise ValueError(f"the increment must be positive: {rate!r}")

    def lookup(self, number):
        """The rate with the longest matching prefix applies, and the first of equals. None means no route."""
        digits = normalize(number)
        best, best_length = None, 0
        for rate in self._rates:
            prefix = normalize(rate.prefix)
            if digits.startswith(prefix) and len(prefix) > best_length:
                best, best_length = rate, len(prefix)
        return best
