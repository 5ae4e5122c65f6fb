"""HTML as the text that a reader would see, which costs a model far fewer tokens."""

import re
from contextlib import suppress
from html.parser import HTMLParser
from urllib.parse import urljoin

_UNSEEN = {"script", "style", "template", "svg"}
_BLOCK = re.compile(r"h[1-6r]|[dou]l|d[dt]|p|br|li|tr|div|pre|nav|title|table|section|article|(head|foot)er")


class _PageReader(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.parts = ["\n"]
        self._url = url
        self._link = ""
        self._unseen: str | None = None
        self._verbatim = False

    def _separate(self, tag: str) -> None:
        if _BLOCK.fullmatch(tag) and not self.parts[-1].endswith("\n"):
            self.parts[-1] = self.parts[-1].rstrip(" ") + "\n"

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self._separate(tag)
        if tag in _UNSEEN:
            self._unseen = self._unseen or tag
        elif tag == "pre":
            self._verbatim = True
        elif tag in ("td", "th") and not self.parts[-1].endswith("\n"):
            self.parts.append(" | ")
        elif tag == "a" and not (target := dict(attrs).get("href") or "#").startswith("#"):
            with suppress(ValueError):
                self._link = urljoin(self._url, target)

    def handle_endtag(self, tag: str) -> None:
        self._separate(tag)
        if tag == self._unseen:
            self._unseen = None
        elif tag == "pre":
            self._verbatim = False
        elif tag == "a":
            if self._link.startswith(("http://", "https://")) and not self._verbatim:
                self.handle_data(f" ({self._link})")
            self._link = ""

    def handle_data(self, data: str) -> None:
        if not self._verbatim:
            data = re.sub(r"\s+", " ", data)
            data = data.lstrip() if self.parts[-1].endswith((" ", "\n")) else data
        if data and not self._unseen:
            self.parts.append(data)


def page_text(html: str, url: str) -> str:
    """Return a page's text, with each link followed by its target in brackets."""
    reader = _PageReader(url)
    # The parser asserts on a broken `<![`. Without `close`, it drops a tag that never ends, which
    # older Pythons take quadratic time over; the added tag lets the last text through.
    reader.feed(html.replace("<![", "<!-[") + "<br>")
    return "".join(reader.parts).strip()
