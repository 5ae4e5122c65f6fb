import random

import pytest


@pytest.fixture
def chance():
    return random.Random(0)


@pytest.fixture
def mangle(chance):
    """Cuts, repeats or inserts a few pieces of a text."""
    odd = [*"\"'\\[]{}()<>:;,.#$*-=%&!|/ \t\r\n\0é٣²\u2028", "9" * 400, "1e999", "nan", "-1", "0"]

    def mangled(text):
        for _ in range(chance.randint(1, 3)):
            start = chance.randint(0, len(text))
            end = start + chance.choice([0, 1, 1, 5])
            text = text[:start] + chance.choice(["", text[start:end] * 2, chance.choice(odd)]) + text[end:]
        return text

    return mangled


@pytest.fixture
def any_text(chance):
    pieces = [
        *"ab 1\"'\\{}[]:,#-\n\té\u2028😀",
        "no",
        "null",
        "true",
        "1e3",
        "0x1",
        "1_0",
        "~",
        ".5",
        "*a",
        "<<",
    ]
    return lambda: "".join(chance.choices(pieces, k=chance.choice([0, 1, 1, 2, 5])))


@pytest.fixture
def any_value(chance, any_text):
    """Any value that JSON can hold."""

    def value(depth=3):
        size = range(chance.randint(0, 3))
        match chance.randrange(6 if depth else 4):
            case 0:
                return chance.choice([None, True, False, chance.randint(-99, 99), 10**40])
            case 1:
                return chance.uniform(-1, 1) * 10.0 ** chance.randint(-30, 30)
            case 2 | 3:
                return any_text()
            case 4:
                return [value(depth - 1) for _ in size]
        return {any_text(): value(depth - 1) for _ in size}

    return value
