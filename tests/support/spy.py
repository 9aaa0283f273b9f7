"""Records, and blocks, what any of the product's Python processes tries to reach."""

from pathlib import Path

from tests.support.running import write

_HOOK = """
import socket, sys

def hook(event, arguments):
    outward = event in ("socket.connect", "socket.sendto") and arguments[0].family != socket.AF_UNIX
    if outward or event in ("socket.getaddrinfo", "socket.gethostbyname", "urllib.Request"):
        with open({log!r}, "a") as log:
            print(event, arguments, file=log)
        raise OSError("blocked by the test")

sys.addaudithook(hook)
"""


def network_spy():
    """The environment that installs the spy, and the file that exists if anything tried."""
    log = Path("network.log").resolve()
    folder = write(Path("spy/sitecustomize.py"), _HOOK.format(log=str(log))).parent
    return {"PYTHONPATH": str(folder.resolve())}, log
