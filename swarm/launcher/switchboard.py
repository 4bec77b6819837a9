"""Taking one line from each of many connections, on one thread."""

import os
import selectors
import socket
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from swarm.launcher.sockets import listen, socket_folder
from swarm_mailbox.message import MAX_ENCODED

Handler = Callable[[socket.socket, bytes, list[int]], None]  # given the connection, its line and any descriptors


class Switchboard:
    def __init__(self) -> None:
        self.unheard: Counter[Handler] = Counter()  # connections whose line has yet to come
        self._selector = selectors.DefaultSelector()
        self._listeners: dict[Handler, socket.socket] = {}

    def when_readable(self, source: socket.socket, then: Callable[[], None]) -> None:
        self._selector.register(source, selectors.EVENT_READ, then)

    def listen(self, listener: socket.socket, handler: Handler) -> None:
        self._listeners[handler] = listener
        listener.set_inheritable(False)
        listener.setblocking(False)
        self.when_readable(listener, partial(self._accept, listener, handler))

    def await_line(self, connection: socket.socket, handler: Handler) -> None:
        received, fds = bytearray(), []

        def read() -> None:
            data = b""
            with suppress(ConnectionError):
                data, more, _, _ = socket.recv_fds(connection, 1 << 20, 1)
                fds.extend(more)
            received.extend(data)
            if not data or b"\n" in data or len(received) > MAX_ENCODED:
                self._selector.unregister(connection)
                self.unheard[handler] -= 1
                handler(connection, bytes(received), fds)

        self.unheard[handler] += 1
        self.when_readable(connection, read)

    def serve(self, timeout: float) -> None:
        for key, _ in self._selector.select(timeout):
            if key.fd in self._selector.get_map():
                key.data()

    def is_ringing(self) -> bool:
        return any(key.fileobj in self._listeners.values() for key, _ in self._selector.select(0))

    def restore(self) -> None:
        """Listen again on any socket that a cleaner of /tmp has taken."""
        for handler, listener in list(self._listeners.items()):
            if not os.path.exists(path := listener.getsockname()):
                socket_folder()
                self.listen(listen(Path(path)), handler)
                self._accept(listener, handler)  # whoever had just got through
                self._selector.unregister(listener)
                listener.close()

    def _accept(self, listener: socket.socket, handler: Handler) -> None:
        with suppress(BlockingIOError):
            while True:
                connection, _ = listener.accept()
                connection.setblocking(True)
                self.await_line(connection, handler)
