"""Calls one function of one peer, and prints what it returns: `MODULE FUNCTION ARGUMENTS`, the last as JSON."""

import fcntl
import importlib
import json
import os
import socket
import struct
import sys

_SET_INTERFACE_FLAGS = 0x8914
_SET_INTERFACE_ADDRESS = 0x8916
_UP = 1


def main(module: str, function: str, arguments: str) -> None:
    if os.getpid() == 1:  # The first process of new namespaces, which have only a loopback that is down.
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, _SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", _UP))
            # Slurm resolves no name on a host whose only address is 127.0.0.1.
            second = struct.pack("16sH2x4s16x", b"lo:1", socket.AF_INET, socket.inet_aton("127.0.0.2"))
            fcntl.ioctl(any_socket, _SET_INTERFACE_ADDRESS, second)
        socket.sethostname("localhost")
    answer = getattr(importlib.import_module(f"benchmarks.peers.{module}"), function)(*json.loads(arguments))
    print(f"\n{json.dumps(answer)}")


if __name__ == "__main__":
    main(*sys.argv[1:])
