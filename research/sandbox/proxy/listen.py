"""A program that opens listening sockets in a sandbox's network, and sends them to the host over a Unix socket.

Its arguments are the Unix socket's path, then an address and a port for each listener. If the program was started
outside that network, the path is `-`: stdin is then the network to join, and stdout is the Unix socket.
It runs with nothing but the standard library.
"""

import ctypes
import errno
import fcntl
import os
import socket
import sys

_NS_GET_USERNS = 0xB701
_IP_FREEBIND = 15


def _join(network: int) -> None:
    setns = ctypes.CDLL(None, use_errno=True).setns
    # Without privileges, the right to join comes from entering the user namespace that owns the network.
    if setns(network, 0) and (setns(fcntl.ioctl(network, _NS_GET_USERNS), 0) or setns(network, 0)):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))


def main(socket_path: str, *places: str) -> None:
    if socket_path == "-":
        _join(0)
        out = socket.socket(fileno=1)
    else:
        out = socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET)
        out.connect(socket_path)
    for address, port in zip(places[::2], places[1::2], strict=True):
        try:
            listener = socket.socket(socket.AF_INET6 if ":" in address else socket.AF_INET)
        except OSError as error:
            if error.errno == errno.EAFNOSUPPORT:  # Then no command can use IPv6 either.
                continue
            raise
        with listener:
            listener.setsockopt(socket.IPPROTO_IP, _IP_FREEBIND, 1)  # The loopback may not be up yet.
            listener.bind((address, int(port)))
            listener.listen(1024)
            socket.send_fds(out, [b"+"], [listener.fileno()])
    out.send(b".")


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as problem:
        sys.exit(str(problem))
