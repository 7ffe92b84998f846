"""The one client that drives both servers. It keeps the replies, and checks them once the clock has stopped."""

import socket
import threading
import time

PATIENCE_S = 600


def connect(port: int, mode: bytes) -> socket.socket:
    link = socket.socket()
    link.settimeout(PATIENCE_S)
    # With loopback's 64 KB segments, INN's small socket buffer stalls long replies.
    link.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 16_000)
    link.connect(("127.0.0.1", port))
    assert link.recv(1024).startswith(b"20")
    link.sendall(b"MODE %s\r\n" % mode)
    assert link.recv(1024).startswith(b"20")
    return link


def pipeline(port: int, mode: bytes, commands: bytes) -> tuple[float, bytes]:
    """Sends all the commands without waiting. Gives the seconds until the last reply, and the replies."""
    with connect(port, mode) as link:
        sender = threading.Thread(target=link.sendall, args=[commands + b"QUIT\r\n"])
        replies, started = [b"\n"], time.perf_counter()
        sender.start()
        while chunk := link.recv(1 << 18):
            replies.append(chunk)
        seconds = time.perf_counter() - started
        sender.join()
    return seconds, b"".join(replies)


def rate(port: int, mode: bytes, commands: bytes, marker: bytes, count: int) -> float:
    """Returns the replies per second. It fails unless `marker` occurs exactly `count` times in the replies."""
    seconds, replies = pipeline(port, mode, commands)
    found = replies.count(marker)
    assert found == count, f"{found} of {count} replies have {marker!r}: {replies[:200]!r}"
    return count / seconds


def sizes(port: int, groups: list[str]) -> dict[str, tuple[int, int]]:
    """Returns the lowest and highest article number of each group that is not empty."""
    lines = pipeline(port, b"READER", "".join(f"GROUP {group}\r\n" for group in groups).encode())[1].splitlines()
    rows = [line.decode().split() for line in lines if line.startswith(b"211 ")]
    return {name: (int(low), int(high)) for _, count, low, high, name in rows if int(count)}


def await_article(port: int, message_id: bytes) -> None:
    deadline = time.monotonic() + PATIENCE_S
    with connect(port, b"READER") as link:
        while link.send(b"STAT %s\r\n" % message_id) and not link.recv(1024).startswith(b"223"):
            assert time.monotonic() < deadline
            time.sleep(0.05)
