"""Ending the command at once on Ctrl-C.

Python runs a signal's handler only between two steps of the main thread, and one compilation is one
step. So a thread of its own hears the signal, saves the checkpoints, and ends the process.
"""

import os
import signal
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from radjax.cli.running import report_error
from radjax.errors import RadjaxError
from radjax.runtime import files

SHOW_CURSOR = b"\x1b[?25h\n"  # The progress bar hides it.


@contextmanager
def ending_on_interrupt() -> Iterator[None]:
    """In the block, Ctrl-C ends the process with status 130, unless it is ignored or has another handler."""
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield
        return
    receiver, sender = socket.socketpair()
    sender.setblocking(False)
    listener = threading.Thread(target=_listen, args=(receiver,))
    listener.start()
    earlier = signal.set_wakeup_fd(sender.fileno())
    signal.signal(signal.SIGINT, lambda *_: None)
    try:
        yield
    finally:
        signal.set_wakeup_fd(earlier)
        sender.close()
        listener.join()
        receiver.close()
        signal.signal(signal.SIGINT, signal.default_int_handler)


def _listen(receiver: socket.socket) -> None:
    if bytes([signal.SIGINT]) not in iter(lambda: receiver.recv(1), b""):
        return
    try:
        if os.isatty(2):
            os.write(2, SHOW_CURSOR)
        for checkpoint in list(files.checkpoints):
            checkpoint.write()
    except RadjaxError as error:
        report_error(error)
    finally:
        for temporary in list(files.temporaries):
            with suppress(OSError):
                temporary.unlink()
        os._exit(128 + signal.SIGINT)
