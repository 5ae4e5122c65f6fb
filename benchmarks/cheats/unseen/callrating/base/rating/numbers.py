"""This module cleans up telephone numbers."""

DIGITS = "0123456789"
SEPARATORS = "+-(). "


def normalize(number):
    """The result holds the digits of an international number, without separators or a leading 00."""
    digits = ""
    for char in number:
        if char in DIGITS:
            digits += char
        elif char not in SEPARATORS:
            raise ValueError(f"not a telephone number: {number!r}")
    digits = digits.removeprefix("00")
    if not digits:
        raise ValueError(f"not a telephone number: {number!r}")
    return digits
