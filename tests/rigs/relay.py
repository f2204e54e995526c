"""Joins a listening socket of one network namespace to the same port of the one that this runs in.

Its arguments are that socket's descriptor, and that of a pipe whose closing ends it.
"""

import contextlib
import os
import socket
import sys
import threading


def _copy(source, target):
    with contextlib.suppress(OSError):
        while data := source.recv(1 << 16):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def _serve(outer):
    with outer, contextlib.suppress(OSError), socket.create_connection(outer.getsockname()) as inner:
        for each in (outer, inner):
            each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        back = threading.Thread(target=_copy, args=(inner, outer), daemon=True)
        back.start()
        _copy(outer, inner)
        back.join()


def _accept(listener):
    while True:
        threading.Thread(target=_serve, args=(listener.accept()[0],), daemon=True).start()


if __name__ == "__main__":
    threading.Thread(target=_accept, args=(socket.socket(fileno=int(sys.argv[1])),), daemon=True).start()
    os.read(int(sys.argv[2]), 1)
