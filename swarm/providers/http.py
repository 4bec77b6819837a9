"""What the SDKs have in common: the connection, its settings, and which of its failures may pass."""

import asyncio
import os
import re
import ssl
import time
from collections.abc import Iterator, Mapping
from functools import cache

import httpx2

from swarm.providers import Endpoint, NoCredentials
from swarm.providers.base import ContextTooLong, ProviderError, TransientError
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.text import headline

NO_KEY = "unused"  # the SDKs insist on one, and would look for the person's own
_CAUGHT_UP, _GATHER = 0.003, 0.12
_TOO_LONG = re.compile(
    r"(prompt|input) is too long|exceed\w*.context|context[ _](size|length|window|limit)|input token count.*exceeds"
    r"|maximum prompt length",
    re.I,
)
_NAMED_WINDOW = re.compile(r"> (\d+) maximum|'n_ctx': (\d+)|maximum \w+ length is (\d+)|(?:allowed \(?|Limit )(\d+)")


@cache
def _tls_context(*_settings: str | None) -> ssl.SSLContext:
    """Loading the certificates takes tens of milliseconds, so the launcher does it before it forks."""
    return httpx2.create_ssl_context()


def certificates() -> ssl.SSLContext:
    try:
        return _tls_context(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))
    except OSError as error:
        raise SwarmError(f"The certificates in SSL_CERT_FILE or SSL_CERT_DIR cannot be loaded: {error}") from None


def timeouts() -> httpx2.Timeout:
    return httpx2.Timeout(float(os.environ.get("SWARM_API_TIMEOUT") or 300), connect=10)


def key_of(endpoint: Endpoint) -> str:
    if endpoint.key_env and not os.environ.get(endpoint.key_env):
        raise NoCredentials(endpoint.key_env)
    return os.environ[endpoint.key_env] if endpoint.key_env else NO_KEY


def check_client(key: str | None, base_url: httpx2.URL, address_setting: str) -> None:
    if not re.fullmatch(r"[!-~]*", key or ""):
        raise SwarmError("The API key holds a space, a line end or a character outside ASCII. Copy it again.")
    if base_url.scheme not in ("http", "https"):
        raise SwarmError(f"{address_setting} must start with http:// or https://.")


class TokenPacer:
    """Having waited for one token, let some more gather: waking for each costs several times as much."""

    def __init__(self) -> None:
        self._last = time.monotonic()

    async def after_event(self, *, is_token: bool) -> None:
        if is_token and time.monotonic() - self._last > _CAUGHT_UP:
            await asyncio.sleep(_GATHER)
        self._last = time.monotonic()


def overflow(status: int, body: object, said: str) -> ContextTooLong | None:
    is_over_any_rate = status == 429 and said.startswith("Request too large")  # for a whole minute's tokens
    if not (status == 413 or is_over_any_rate or (status in (200, 400) and _TOO_LONG.search(str(body)))):
        return None
    named = _NAMED_WINDOW.search(str(body))
    window = int(next(filter(None, named.groups()))) if named else None
    return ContextTooLong(f"The conversation does not fit the model: {said}", window)


def require_stream(response: httpx2.Response, address_setting: str) -> None:
    if (kind := response.headers.get("content-type", "").partition(";")[0]) in ("text/html", "application/json"):
        raise ProviderError(f"The server answered with {kind}, and not with a stream. Check {address_setting}.")


def may_pass(response: httpx2.Response) -> bool:
    if (advice := response.headers.get("x-should-retry")) in ("true", "false"):
        return bool(advice == "true")
    return response.status_code in (408, 409, 429) or (response.status_code >= 500 and response.status_code != 501)


def asked_pause(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", asked := headers.get(name, "")):
            return float(asked) * unit
    return 0


def advice_on(status: int, key: str, address_setting: str) -> str:
    if status == 401:
        return f"Export a valid {key}, then run `swarm shutdown` and `swarm resume`."
    return f"Check the model's name and {address_setting}." if status == 404 else ""


def classify_connection_error(error: Exception, host: str, address_setting: str) -> ProviderError:
    """Only what may pass by itself is worth two hours of trying."""
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ProviderError(
                f"The certificate of {host} is not trusted: {getattr(cause, 'verify_message', cause)}. If a proxy or "
                "gateway of yours signs it, set SSL_CERT_FILE to its CA's file, then shut down and resume."
            )
        if isinstance(cause, ssl.SSLError) and "WRONG_VERSION_NUMBER" in str(cause):
            return ProviderError(f"{host} does not speak TLS. Check the scheme of {address_setting} and of any proxy.")
        if isinstance(cause, httpx2.ProxyError) and re.search(r"\b40[37]\b|authenticat|password", str(cause), re.I):
            return ProviderError(f"The proxy refused the connection to {host}: {headline(str(cause))}.")
    return TransientError(f"no connection to {host} ({headline(str(causes[-1]) or type(causes[-1]).__name__, 60)})")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__
