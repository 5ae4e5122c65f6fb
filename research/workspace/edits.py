"""A model's edit of a file."""

from research.errors import Rejected


def replaced(data: bytes, old: bytes, new: bytes) -> bytes:
    """Replace the one occurrence of `old`, and keep all other bytes. A model sees CRLF as LF, and writes LF."""

    def crlf(text: bytes) -> bytes:
        return text.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")

    if 0 < data.count(b"\r\n") == data.count(b"\n") or old not in data:
        old, new = crlf(old), crlf(new)
    if (at := data.find(old)) < 0:
        raise Rejected("The file does not contain `old`. Read it again, and copy the text with its spaces.")
    if data.find(old, at + 1) >= 0:
        raise Rejected("The file contains `old` more than once. Include more of the text around it.")
    return data[:at] + new + data[at + len(old) :]
