"""The keeper's process. `launch` starts it with the folder, the lock that it took and the socket that it bound."""

import os
import signal
import socket
import sys
from pathlib import Path

from armada_py.executor.keeper.loop import Loop


def _reset_signals() -> None:
    """Undoes what `nohup` or a shell did to the executor: ignored and blocked signals would pass on to every job."""
    for number in signal.valid_signals():
        # Python ignores these two so that they come as errors, and restores them in each child.
        if signal.getsignal(number) == signal.SIG_IGN and number not in (signal.SIGPIPE, signal.SIGXFSZ):
            signal.signal(number, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _main(folder: Path, lock_fd: int, listener_fd: int) -> None:
    os.set_inheritable(lock_fd, False)
    os.set_inheritable(listener_fd, False)
    _reset_signals()
    loop = Loop(folder, lock_fd, socket.socket(fileno=listener_fd))
    loop.serve()
    os._exit(0)  # The executor is waiting, and takes the closing of its socket for our exit.


if __name__ == "__main__":
    _main(Path(sys.argv[1]), int(sys.argv[2]), int(sys.argv[3]))
