"""Run a command for as long as standard input stays open.

The parent holds the other end of that pipe, so the command ends even when the parent is killed outright.
This file is run as a script and needs only the standard library.
"""

import os
import signal
import subprocess
import sys
import threading

GRACE_SECONDS = 20


def main(command: list[str]) -> int:
    child = subprocess.Popen(command, stdin=subprocess.DEVNULL)

    def end_with_parent() -> None:
        os.read(0, 1)
        child.terminate()
        threading.Event().wait(GRACE_SECONDS)
        child.kill()

    signal.signal(signal.SIGTERM, lambda *_: child.terminate())
    threading.Thread(target=end_with_parent, daemon=True).start()
    return child.wait()


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
