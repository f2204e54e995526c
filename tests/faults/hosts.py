"""Hosts for tests: Linux network namespaces on one bridge, with no route to anywhere else.

They have no names. Each lasts while this process or one of its own holds it, so none can be left behind.
"""

import contextlib
import ctypes
import os
import select
import shutil
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

_CLONE_NEWNET = 0x40000000
_SUBNET = "192.0.2"  # Reserved for examples.


def obstacle():
    """Why this machine cannot have such hosts, if it cannot."""
    if sys.platform != "linux" or not (shutil.which("ip") and shutil.which("flock")):
        return "Linux, with iproute2 and util-linux"
    try:
        Network().close()
    except (OSError, subprocess.CalledProcessError):
        return "root, to make network namespaces and a bridge"
    return ""


def _libc(function, *arguments):
    if getattr(ctypes.CDLL(None, use_errno=True), function)(*arguments):
        raise OSError(ctypes.get_errno(), function)


def _current_namespace():
    return os.open("/proc/thread-self/ns/net", os.O_RDONLY)


def _new_namespace():
    _libc("unshare", _CLONE_NEWNET)
    return _current_namespace()


class Host:
    def __init__(self, number):
        self.address = f"{_SUBNET}.{number}"
        self.link = f"host{number}"
        with ThreadPoolExecutor(1) as thread:
            self.namespace = thread.submit(_new_namespace).result()
        self.ip("link set lo up")

    @contextlib.contextmanager
    def entered(self):
        """The sockets and processes that this thread makes meanwhile are the host's."""
        before = _current_namespace()
        _libc("setns", self.namespace, _CLONE_NEWNET)
        try:
            yield
        finally:
            _libc("setns", before, _CLONE_NEWNET)
            os.close(before)

    def ip(self, *commands):
        with self.entered():
            subprocess.run(["ip", "-batch", "-"], input="\n".join(commands), text=True, check=True)


class Network:
    """The `hub` is a host too, and has the bridge."""

    def __init__(self):
        self.hub = Host(1)
        self._hosts = [self.hub]
        self._listeners = []
        self.hub.ip("link add hub type bridge", f"address add {self.hub.address}/24 dev hub", "link set hub up")
        # Left alone, a bridge takes the lowest address among its ports, and so changes it as hosts come and go.
        self.hub.ip("link set hub address 02:00:00:00:00:01")

    def add_host(self):
        host = Host(len(self._hosts) + 1)
        self._hosts.append(host)
        far_end = f"name eth0 netns /proc/{os.getpid()}/fd/{host.namespace}"
        self.hub.ip(f"link add {host.link} type veth peer {far_end}", f"link set {host.link} master hub up")
        host.ip(f"address add {host.address}/24 dev eth0", "link set eth0 up")
        return host

    @contextlib.contextmanager
    def cutting_off(self, host):
        """Its packets vanish. No link goes down and no connection is reset, so neither side is told."""
        self.hub.ip(f"link set {host.link} nomaster")
        try:
            yield
        finally:
            self.hub.ip(f"link set {host.link} master hub")

    def forward(self, port):
        """A port on our own loopback that leads to this one of the hub. gRPC's threads cannot enter a host."""
        listener = socket.create_server(("127.0.0.1", 0))
        self._listeners.append(listener)

        def accept():
            with contextlib.suppress(OSError):
                while True:
                    threading.Thread(target=self._relay, args=(listener.accept()[0], port), daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        return listener.getsockname()[1]

    def close(self):
        for listener in self._listeners:
            listener.shutdown(socket.SHUT_RDWR)
            listener.close()
        for host in self._hosts:
            os.close(host.namespace)

    def _relay(self, near, port):
        with near, contextlib.suppress(OSError):
            with self.hub.entered():
                far = socket.create_connection((self.hub.address, port))
            with far:
                for end in (near, far):
                    end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                while True:
                    for source in select.select([near, far], [], [])[0]:
                        if not (data := source.recv(1 << 16)):
                            return
                        (far if source is near else near).sendall(data)
