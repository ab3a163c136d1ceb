"""`python supervise.py PARENT COMMAND...` runs the command, and ends its whole process group when either one ends."""

import contextlib
import os
import signal
import subprocess
import sys

if __name__ == "__main__":
    try:
        child = subprocess.Popen(sys.argv[2:])
    except OSError as error:
        sys.exit(f"{sys.argv[2]} could not be started: {error.strerror}")
    while child.poll() is None and os.getppid() == int(sys.argv[1]):
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(0.2)
    os.killpg(os.getpid(), signal.SIGKILL)  # it leads a session, so the group has no one else
