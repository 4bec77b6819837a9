"""The page's server, a browser to open it in, and a link between them that can be made bad."""

import shutil
import socket
import threading
import time
from contextlib import contextmanager, suppress

CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]


def serve(world, *options, port=0):
    server = world.background("web", "--port", str(port), *options)
    return server, server.stdout.readline().strip()


@contextmanager
def chromium():
    from playwright.sync_api import sync_playwright  # here, since it is slow to load

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=CHROMIUM, args=QUIET)


class Link:
    """Forwards to a port. Set `delay`, clear `flowing` to stall it, or set `loses_replies` for those to a POST."""

    def __init__(self, port):
        self.delay, self.loses_replies, self.flowing = 0, False, threading.Event()
        self.flowing.set()
        self._target, self._listener = port, socket.create_server(("127.0.0.1", 0))
        self.port = self._listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def _accept(self):
        with suppress(OSError):
            while True:
                near, last_request = self._listener.accept()[0], [b""]
                far = socket.create_connection(("127.0.0.1", self._target))
                for ends in ((near, far, True), (far, near, False)):
                    threading.Thread(target=self._copy, args=(*ends, last_request), daemon=True).start()

    def _copy(self, source, target, is_request, last_request):
        with suppress(OSError), source:
            while data := source.recv(65536):
                self.flowing.wait()
                time.sleep(self.delay)
                if is_request and data.startswith((b"GET", b"POST")):
                    last_request[0] = data
                if is_request or not (self.loses_replies and last_request[0].startswith(b"POST")):
                    target.sendall(data)
            target.shutdown(socket.SHUT_WR)

    def close(self):
        self.flowing.set()
        self._listener.shutdown(socket.SHUT_RDWR)
        self._listener.close()
