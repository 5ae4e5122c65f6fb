import pytest

from research.masking import Masker
from research.text import brief

KEY = "sk-test-0123456789abcdefghijklmnop"
MASK = Masker({"KEY": KEY})


@pytest.mark.parametrize("kept", range(8, len(KEY)))
def test_shortening_leaves_no_piece_of_a_secret(kept):
    assert MASK.text(f"{KEY[-kept:]} was refused") == "[secret KEY] was refused"
    assert MASK.text(f"It failed: {KEY[-kept:]}\n{KEY[-kept:]}") == "It failed: [secret KEY]\n[secret KEY]"
    assert MASK.text(f"key={KEY[:kept]}") == "key=[secret KEY]"
    assert MASK.data({"error": brief(f"key={KEY} and more", kept + 5)}) == {"error": "key=[secret KEY]…"}


def test_text_that_only_shares_an_end_with_a_secret_stays():
    mask = Masker({"DB": "postgres://app:hunter2hunter2@db/production"})
    text = "postgres://localhost is not production, nor is it preproduction"
    assert mask.text(text) == text
    assert mask.raw(b"production\n") == b"production\n"
