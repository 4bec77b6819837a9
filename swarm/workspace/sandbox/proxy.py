"""The HTTP proxy that is a sandbox's only way to the network.

It listens inside the sandbox and connects from outside. A connection may wait minutes for the person's answer, and it
goes to the very address that was judged. h11 reads the request, and after that bytes are only copied.
"""

import base64
import select
import socket
import threading
import time
import urllib.request
from collections.abc import Callable
from contextlib import suppress
from ipaddress import ip_address
from urllib.parse import SplitResult, unquote, urlsplit

import h11
import psutil

from swarm.permissions.access import Connects, Verdict
from swarm.permissions.network import is_private, plain_address
from swarm.permissions.rules import BadRule, parse_rule

_MAX_CONNECTIONS = 200
_TIMEOUT = 30
_LINGER = 30  # seconds that a server may be silent once its client has finished
_FOR_THE_PROXY = (b"host", b"connection", b"proxy-connection", b"proxy-authorization", b"keep-alive")


class _Refused(Exception):
    def __init__(self, status: str, why: str) -> None:
        super().__init__(why)
        self.status = status


class Proxy:
    def __init__(self, listener: socket.socket, decide: Callable[[Connects], Verdict]) -> None:
        """`decide` is called in a thread of its own, and may wait for an answer."""
        self._listener, self._decide = listener, decide
        self.port: int = listener.getsockname()[1]
        self._room, self._is_closed = threading.Semaphore(_MAX_CONNECTIONS), False
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self) -> None:
        self._is_closed = True
        self._listener.shutdown(socket.SHUT_RDWR)
        self._room.release()

    def _accept(self) -> None:
        with self._listener:
            while self._room.acquire() and not self._is_closed:
                try:
                    threading.Thread(target=self._serve, args=(self._listener.accept()[0],), daemon=True).start()
                except OSError:  # it is closed, or we are out of descriptors for now
                    self._room.release()
                    time.sleep(0.05)

    def _serve(self, client: socket.socket) -> None:
        with client, suppress(OSError):
            try:
                self._forward(client)
            except _Refused as refusal:
                body = f"swarm's sandbox: {refusal}\n".encode()
                client.sendall(f"HTTP/1.1 {refusal.status}\r\nContent-Length: {len(body)}\r\n\r\n".encode() + body)
            finally:
                self._room.release()

    def _forward(self, client: socket.socket) -> None:
        request, rest = _read_request(client)
        is_tunnel = request.method == b"CONNECT"
        url, host, port = _destination(request)
        upstream = _upstream_for(host, is_tunnel)
        addresses = self._allowed_addresses(host, port, must_resolve=upstream is None)
        with _connect([(upstream.hostname or "", upstream.port or 80)] if upstream else addresses) as server:
            if upstream or not is_tunnel:
                server.sendall(_rewritten(request, url, host, port, upstream))
            else:
                client.sendall(b"HTTP/1.1 200 Connected\r\n\r\n")
            server.sendall(rest)
            _relay(client, server)

    def _allowed_addresses(self, host: str, port: int, *, must_resolve: bool) -> list[tuple[str, int]]:
        """A name is not even looked up until it is allowed, since a query can carry data."""
        with suppress(ValueError):
            address = str(plain_address(host))
            self._require(Connects(address, port, _is_private(address)))
            return [(address, port)]
        self._require(Connects(host, port))
        try:
            found = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)
        except OSError as error:
            if must_resolve:
                raise _Refused("502 Bad Gateway", f"{host} could not be looked up: {error.strerror}.") from None
            return []
        addresses = list(dict.fromkeys(str(plain_address(str(entry[4][0]))) for entry in found))
        if public := [address for address in addresses if not _is_private(address)]:
            return [(address, port) for address in public]
        first = min(addresses, key=lambda address: ip_address(address).version)
        self._require(Connects(first, port, is_private=True, by_name=host))
        return [(first, port)]

    def _require(self, access: Connects) -> None:
        if (verdict := self._decide(access)).outcome != "allow":
            raise _Refused("403 Forbidden", f"{access.subject} is not allowed. {verdict.reason}")


def _is_private(text: str) -> bool:
    """A public address of this machine's reaches the same services as its loopback does."""
    entries = (entry for interface in psutil.net_if_addrs().values() for entry in interface)
    own = {plain_address(entry.address) for entry in entries if entry.family in (socket.AF_INET, socket.AF_INET6)}
    return is_private(plain_address(text)) or plain_address(text) in own


def _read_request(client: socket.socket) -> tuple[h11.Request, bytes]:
    """The head of the first request, and what has come after it."""
    reader = h11.Connection(h11.SERVER)
    client.settimeout(_TIMEOUT)
    try:
        while (event := reader.next_event()) is h11.NEED_DATA:
            reader.receive_data(client.recv(65536))
    except h11.RemoteProtocolError as error:
        raise _Refused("400 Bad Request", f"{error}.") from None
    if not isinstance(event, h11.Request):
        raise ConnectionError
    client.settimeout(None)
    return event, reader.trailing_data[0]


def _destination(request: h11.Request) -> tuple[SplitResult, str, int]:
    target = request.target.decode("latin-1")
    with suppress(ValueError, BadRule):
        url = urlsplit(f"http://{target}" if request.method == b"CONNECT" else target)
        host = (url.hostname or "").rstrip(".").encode("idna").decode()
        if url.scheme == "http" and "*" not in host and len(host) < 254:
            parse_rule(f"Network({Connects(host, 0).subject})")
            return url, host, url.port or 80
    raise _Refused("400 Bad Request", "this is a proxy, for http URLs and CONNECT.")


def _upstream_for(host: str, is_tunnel: bool) -> SplitResult | None:
    """The person's own proxy, if they have one for this host."""
    proxies = urllib.request.getproxies()
    address = proxies.get("https" if is_tunnel else "http") or proxies.get("all")
    if not address or urllib.request.proxy_bypass(host):
        return None
    upstream = urlsplit(address if "://" in address else f"http://{address}")
    if upstream.scheme != "http":
        raise _Refused(
            "502 Bad Gateway", f"it can go on only through an http:// proxy, and the person's is {upstream.scheme}."
        )
    return upstream


def _rewritten(request: h11.Request, url: SplitResult, host: str, port: int, upstream: SplitResult | None) -> bytes:
    """It names only the host that was judged, and is the last on its connection."""
    name = Connects(host, port).subject
    path = url._replace(scheme="", netloc="", path=url.path or "/").geturl()
    authority = name if port == 80 and request.method != b"CONNECT" else f"{name}:{port}"
    target = authority if request.method == b"CONNECT" else f"http://{authority}{path}" if upstream else path
    lines = [
        f"{request.method.decode()} {target} HTTP/{request.http_version.decode()}".encode("latin-1"),
        f"Host: {authority}".encode(),
    ]
    if request.method != b"CONNECT":
        kept = [
            b"%b: %b" % (key, value) for key, value in request.headers.raw_items() if key.lower() not in _FOR_THE_PROXY
        ]
        lines += [*kept, b"Connection: Upgrade" if b"upgrade" in dict(request.headers) else b"Connection: close"]
    if upstream and upstream.username:
        login = unquote(f"{upstream.username}:{upstream.password or ''}")
        lines.append(b"Proxy-Authorization: Basic " + base64.b64encode(login.encode()))
    return b"\r\n".join([*lines, b"", b""])


def _connect(addresses: list[tuple[str, int]]) -> socket.socket:
    cause = ""
    for address in addresses:
        try:
            server = socket.create_connection(address, _TIMEOUT)
        except OSError as error:
            cause = f"{address[0]} could not be reached: {error.strerror or error}."
        else:
            server.settimeout(None)
            server.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return server
    raise _Refused("502 Bad Gateway", cause)


def _relay(client: socket.socket, server: socket.socket) -> None:
    """Until the server has finished, or has been silent for long after the client has."""
    sending = threading.Thread(target=_copy, args=(client, server, lambda: True), daemon=True)
    sending.start()
    _copy(server, client, sending.is_alive)
    for end in (client, server):
        with suppress(OSError):
            end.shutdown(socket.SHUT_RDWR)
    sending.join()


def _copy(source: socket.socket, destination: socket.socket, is_wanted: Callable[[], bool]) -> None:
    arrivals = select.poll()
    arrivals.register(source, select.POLLIN)
    with suppress(OSError):
        while (has_data := arrivals.poll(_LINGER * 1000)) or is_wanted():
            if has_data and not (data := source.recv(1 << 18)):
                break
            if has_data:
                destination.sendall(data)
    with suppress(OSError):
        destination.shutdown(socket.SHUT_WR)
