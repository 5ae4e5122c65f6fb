import base64
import html
import json
import re
import shlex
from urllib.parse import quote, quote_plus, unquote, urlencode

import pytest

from research._util.masker import Masker
from research._util.text import brief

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


AWKWARD = "DUMMY'pa ss/w\\ord&<77>\"é+~?😀x"
ENCODERS = {
    "form": lambda text: urlencode({"p": text}),
    "url": quote,
    "url twice": lambda text: quote(quote_plus(text)),
    "lower-case url": lambda text: re.sub("%..", lambda code: code[0].lower(), quote(text, safe="'")),
    "repr": repr,
    "bytes": lambda text: repr(text.encode()),
    "ascii": ascii,
    "json twice": lambda text: json.dumps(json.dumps(text)),
    "json for pages": lambda text: (
        json.dumps(text, ensure_ascii=False).replace("/", "\\/").replace("&", "\\u0026")
    ),
    "html": html.escape,
    "shell": shlex.quote,
    "hex": lambda text: text.encode().hex(),
    "colours": lambda text: f"{text[:3]}\x1b[31m{text[3:12]}\x1b[0m{text[12:]}",
}


@pytest.mark.parametrize("name", ENCODERS)
def test_a_secret_is_masked_however_it_is_escaped(name):
    masked = Masker({"PASS": AWKWARD}).text(f"sent {ENCODERS[name](AWKWARD)} in vain")
    assert re.fullmatch(r"""sent (p=|b)?['"\\]*\[secret PASS\]['"\\]* in vain""", masked)


@pytest.mark.parametrize("encode", [base64.b64encode, base64.urlsafe_b64encode, base64.encodebytes])
@pytest.mark.parametrize("secret", [KEY, AWKWARD])
@pytest.mark.parametrize("inner", [str, quote_plus])
def test_a_secret_is_masked_at_any_place_in_base64(encode, secret, inner):
    for user in range(60):
        encoded = encode(f"{'u' * user}:{inner(secret)}:".encode()).decode()
        for sent in (encoded, encoded if "\n" in encoded else quote_plus(encoded)):
            before, mask, after = Masker({"KEY": secret}).text(sent).partition("[secret KEY]")
            assert mask
            assert len(unquote(before).replace("\n", "")) <= (user + 1) * 4 // 3 + 1
            assert len(unquote(after).strip("=\n")) <= 4


def test_the_login_of_a_secret_url_is_masked_in_a_basic_header():
    mask = Masker({"URL": "https://app:hunter%402@example.org"})
    assert mask.text("Basic " + base64.b64encode(b"app:hunter@2").decode()) == "Basic [secret URL]"
