"""Runs a command in a process group of its own, and ends that group once this process's input closes.

The input closes even when the parent is killed, so nothing is left behind. It exits with the command's status.
"""

import os
import signal
import subprocess
import sys
import threading
from contextlib import suppress

GRACE_S = 5.0


def _signal_group(child: "subprocess.Popen[bytes]", name: str) -> None:
    with suppress(ProcessLookupError, PermissionError):
        if sys.platform == "win32":
            subprocess.run(["taskkill", "/F", "/T", "/PID", str(child.pid)], capture_output=True, check=False)
        else:
            os.killpg(child.pid, getattr(signal, name))


def _end_with_parent(child: "subprocess.Popen[bytes]") -> None:
    os.read(sys.stdin.fileno(), 1)
    _signal_group(child, "SIGINT")  # as Ctrl-C, after which a CARLA script removes its actors
    with suppress(subprocess.TimeoutExpired):
        child.wait(GRACE_S)
    _signal_group(child, "SIGKILL")


def main() -> None:
    signal.signal(signal.SIGINT, signal.default_int_handler)  # or the command would inherit its being ignored
    try:
        child = subprocess.Popen(sys.argv[1:], stdin=subprocess.DEVNULL, start_new_session=True)
    except OSError as error:
        sys.exit(f"cannot run {sys.argv[1]}: {error.strerror}")
    threading.Thread(target=_end_with_parent, args=[child], daemon=True).start()
    status = child.wait()
    _signal_group(child, "SIGKILL")
    os._exit(status if status >= 0 else 128 - status)


if __name__ == "__main__":
    main()
