"""This package prices telephone calls against a tariff."""

from .billing import Call, bill, price
from .numbers import normalize
from .tariff import Rate, Tariff

__all__ = ["Call", "Rate", "Tariff", "bill", "normalize", "price"]
