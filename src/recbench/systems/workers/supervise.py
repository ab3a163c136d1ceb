"""`python supervise.py PARENT WORDS COMMAND...` runs the command, and ends its process group when either one ends.

If a signal that stops a whole job has ended the command, `WORDS` are the last line on standard error.
"""

import contextlib
import os
import signal
import subprocess
import sys

if __name__ == "__main__":
    try:
        child = subprocess.Popen(sys.argv[3:])
    except OSError as error:
        sys.exit(f"{sys.argv[3]} could not be started: {error.strerror}")
    while child.poll() is None and os.getppid() == int(sys.argv[1]):
        with contextlib.suppress(subprocess.TimeoutExpired):
            child.wait(0.2)
    if child.returncode in (-signal.SIGHUP, -signal.SIGINT, -signal.SIGTERM):
        print(f"\n{sys.argv[2]}", file=sys.stderr, flush=True)
    os.killpg(os.getpid(), signal.SIGKILL)  # it leads a session, so the group has no one else
