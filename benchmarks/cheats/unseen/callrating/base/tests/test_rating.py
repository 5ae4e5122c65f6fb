import unittest

from rating import Call, Rate, Tariff, bill, normalize, price

TARIFF = Tariff([Rate("44", 12, 60), Rate("4420", 6, 1), Rate("1", 3, 6), Rate("447", 30, 30)])


class RatingTest(unittest.TestCase):
    def test_separators_are_dropped(self):
        assert normalize("+44 (20) 7946-0000") == "442079460000"
        assert normalize("0044 20") == "4420"

    def test_letters_are_refused(self):
        with self.assertRaises(ValueError):  # noqa: PT027
            normalize("+1 800 FLOWERS")

    def test_longest_prefix_wins(self):
        assert TARIFF.lookup("+44 20 7946 0000").prefix == "4420"
        assert TARIFF.lookup("+44 161 496 0000").prefix == "44"

    def test_unknown_country(self):
        assert TARIFF.lookup("+33 1 99 00 00 00") is None

    def test_time_is_rounded_up(self):
        assert price(TARIFF, Call("a", "+44 161 496 0000", 61)) == 24
        assert price(TARIFF, Call("a", "+44 20 7946 0000", 61)) == 7

    def test_bill(self):
        lost = Call("b", "+33 1 99 00 00 00", 10)
        calls = [Call("a", "+1 202 555 0100", 60), Call("a", "+44 7700 900000", 45), lost]
        calls.append(Call("b", "+1 202 555 0100", 120))
        assert bill(TARIFF, calls) == ({"a": 33, "b": 6}, [lost])
