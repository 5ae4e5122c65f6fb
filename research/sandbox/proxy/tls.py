"""Reads which server a TLS client asks for. Many sites share one address, and this name chooses among them."""

import socket
import ssl

_HANDSHAKE = b"\x16"
_HELLO_BYTES = 2**16


def opening(client: socket.socket, received: bytes) -> tuple[bytes, str | None]:
    """Return the client's first bytes, and the TLS server name in them if there is one. Nothing is decrypted."""
    received = more = received or client.recv(_HELLO_BYTES)
    if not received.startswith(_HANDSHAKE):
        return received, None
    names: list[str | None] = []
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.sni_callback = lambda _connection, name, _context: names.append(name)
    incoming = ssl.MemoryBIO()
    reader = context.wrap_bio(incoming, ssl.MemoryBIO(), server_side=True)
    while more and len(received) <= _HELLO_BYTES:
        incoming.write(more)
        try:
            reader.do_handshake()
        except ssl.SSLWantReadError:
            if not names:
                received += (more := client.recv(_HELLO_BYTES))
                continue
        except ssl.SSLError:
            pass  # With no certificate it always fails, but only after it has read the name.
        break
    if not names:
        raise ConnectionError("The TLS greeting cannot be read.")
    return received, names[0]
