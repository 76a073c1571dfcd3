"""A network between two ports of this machine, which can be slow, and can cut or stall."""

import queue
import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Literal, Self

from flwr_dplmdc.federation.engines.launch import HOST

# Given a piece's direction ("up" is towards the target) and size, what becomes of its connection.
Fault = Callable[[Literal["up", "down"], int], Literal["cut", "stall"] | None]


class Proxy:
    """Passes what arrives at ``port`` to the port ``target``, with ``round_trip`` seconds added."""

    def __init__(self, target: int, round_trip: float = 0.0, fault: Fault | None = None) -> None:
        self._target, self._delay, self._fault = target, round_trip / 2, fault
        self._listener = socket.create_server((HOST, 0))
        self.port: int = self._listener.getsockname()[1]
        self._sockets = [self._listener]

    def __enter__(self) -> Self:
        _start(self._accept)
        return self

    def __exit__(self, *exception: object) -> None:
        _close(*self._sockets)

    def _accept(self) -> None:
        with suppress(OSError):
            while near := self._listener.accept()[0]:
                try:
                    far = socket.create_connection((HOST, self._target))
                except OSError:
                    _close(near)
                    continue
                self._sockets += near, far
                for source, sink, direction in ((near, far, "up"), (far, near, "down")):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    pieces: queue.Queue[tuple[float, bytes]] = queue.Queue()
                    _start(self._read, source, direction, pieces)
                    _start(self._write, source, sink, pieces)

    def _read(
        self, source: socket.socket, direction: Literal["up", "down"], pieces: queue.Queue
    ) -> None:
        with suppress(OSError):
            while piece := source.recv(2**16):
                fault = self._fault and self._fault(direction, len(piece))
                pieces.put(
                    (
                        time.monotonic() + self._delay,
                        piece[: len(piece) // 2 + 1] if fault else piece,
                    )
                )
                if fault == "stall":
                    return
                if fault == "cut":
                    break
        pieces.put((0.0, b""))

    def _write(self, source: socket.socket, sink: socket.socket, pieces: queue.Queue) -> None:
        with suppress(OSError):
            for due, piece in iter(pieces.get, (0.0, b"")):
                time.sleep(max(0.0, due - time.monotonic()))
                sink.sendall(piece)
        _close(source, sink)


def _start(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _close(*sockets: socket.socket) -> None:
    for each in sockets:
        with suppress(OSError):
            each.shutdown(socket.SHUT_RDWR)  # which also wakes the thread that waits on it
        each.close()
