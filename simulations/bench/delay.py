"""Lays a link with a round trip of 100 ms: a pair of TUN devices, between which each packet is held back.

It needs root. The near end is in this program's network namespace, and the far end in a new one.
"""

import fcntl
import os
import select
import struct
import subprocess
import threading
import time
from collections import deque
from contextlib import ExitStack, suppress

DELAY_S, NEAR, FAR = 0.05, "192.0.2.1", "192.0.2.2"
TUNSETIFF, TUN_WITHOUT_HEADER = 0x400454CA, 0x1001


def tun(name: str) -> int:
    device = os.open("/dev/net/tun", os.O_RDWR | os.O_NONBLOCK)
    fcntl.ioctl(device, TUNSETIFF, struct.pack("16sH22x", name.encode(), TUN_WITHOUT_HEADER))
    return device


def carry(near: int, far: int) -> None:
    """Copies packets between two tun devices, each after a delay, until the far device has been removed."""
    held: deque[tuple[float, int, bytes]] = deque()
    with suppress(OSError):
        while True:
            timeout = max(0, held[0][0] - time.monotonic()) if held else 1
            for device in select.select([near, far], [], [], timeout)[0]:
                held.append((time.monotonic() + DELAY_S, near + far - device, os.read(device, 2048)))
            while held and held[0][0] <= time.monotonic():
                os.write(*held.popleft()[1:])


def lay_link(stack: ExitStack) -> list[str]:
    """Sets up the slow link to a new network namespace. Returns the prefix that runs a command in that namespace."""
    near, far, space = tun("near"), tun("far"), f"compeer-{os.getpid()}"
    subprocess.run(["ip", "netns", "add", space], check=True)
    stack.callback(subprocess.run, ["ip", "netns", "delete", space])
    for words in (
        f"link set far netns {space}",
        f"address add {NEAR}/24 dev near",
        "link set near txqueuelen 4000 up",
        f"-n {space} address add {FAR}/24 dev far",
        f"-n {space} link set far txqueuelen 4000 up",
    ):
        subprocess.run(["ip", *words.split()], check=True)
    threading.Thread(target=carry, args=(near, far), daemon=True).start()
    return ["ip", "netns", "exec", space]


def limit_rate(rate: str) -> None:
    """Limits what the near end sends, to a rate such as 50mbit."""
    subprocess.run(f"tc qdisc replace dev near root tbf rate {rate} burst 1m limit 1m".split(), check=True)
