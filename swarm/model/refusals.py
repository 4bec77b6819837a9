"""What an error from the API means for the caller."""

import re
import ssl
from collections.abc import Iterator, Mapping
from typing import Any

import httpx2

from swarm.model.faults import BadImages, BadTool, ModelFault, Refused, StaleThinking, TooLong, Transient, Unsupported
from swarm.model.sdk import anthropic
from swarm_teamfiles.text import headline

_TOO_LONG = re.compile(r"prompt is too long|exceed\w*.context|context (size|length|window|limit)", re.I)
_BAD_IMAGES = ("image_dimensions_too_large", "media_processing_failed")
_PATH = re.compile(r"messages\.\d+(?:\.content\.\d+)*")
_PASSING = (None, "overloaded_error", "api_error", "rate_limit_error", "timeout_error")
_NAMED_WINDOW = re.compile(r"> (\d+) maximum|'n_ctx': (\d+)")

_ADVICE = {
    401: "Export a valid ANTHROPIC_API_KEY, then run `swarm shutdown` and `swarm resume`.",
    404: "Check the model's name and ANTHROPIC_BASE_URL.",
}


def classify(error: anthropic.APIStatusError) -> ModelFault:
    status, body = error.status_code, error.body
    detail = body.get("error") if isinstance(body, dict) else None
    said = headline(str(detail.get("message") if isinstance(detail, dict) else error.message), 300)
    if "spend_limit" in (error.error_code or ""):
        return ModelFault(f"The account's spend limit is reached: {said}")
    if (
        status == 413
        or error.error_code == "request_json_values_limit_exceeded"
        or (status == 400 and _TOO_LONG.search(str(body)))
    ):
        named = _NAMED_WINDOW.search(str(body))
        return TooLong(f"The conversation does not fit the model: {said}", int(named[1] or named[2]) if named else None)
    if status == 400 and re.search(r"bound to a different conversation|signature|^messages\..*thinking", said):
        return StaleThinking(f"The API refused the conversation's thinking blocks: {said}")
    if status == 400 and (fault := _of_one_piece(error, said, detail if isinstance(detail, dict) else {})):
        return fault
    if _is_passing(error):
        cause = (error.type or f"HTTP {status}").removesuffix("_error").replace("_", " ")
        return Transient(cause, _asked_pause(error.response.headers))
    return ModelFault(f"The API refused the request ({status} {error.type}): {said} {_ADVICE.get(status, '')}".strip())


def _of_one_piece(error: anthropic.APIStatusError, said: str, detail: dict[str, Any]) -> ModelFault | None:
    """Where the error names a part of the request, that part can be mended."""
    cause, details = f"The API refused it: {said.rstrip('.')}.", detail.get("details")
    if tool := re.match(r"tools\.([\w-]+)", said):
        return BadTool(cause, tool[1])
    if error.error_code in _BAD_IMAGES or re.search(r"\bimages?\b", said, re.I):
        paths = details.get("paths") if isinstance(details, dict) else None
        return BadImages(f"The API refused the request: {said}", paths or _PATH.findall(said))
    if _PATH.match(said) or "content filtering" in said:
        return Refused(cause)
    if most := re.search(r"max_tokens: \d+ > (\d+)", said):
        return Unsupported(cause, "max_tokens", int(most[1]))
    if setting := re.search(r"\b(effort|output_config|thinking)\b", said, re.I):
        return Unsupported(cause, "thinking" if setting[1].lower() == "thinking" else "effort")
    return None


def classify_connection_error(error: Exception, host: str) -> ModelFault:
    """Only what may pass by itself is worth two hours of trying."""
    causes = list(_causes(error))
    for cause in causes:
        if isinstance(cause, ssl.SSLCertVerificationError):
            return ModelFault(
                f"The certificate of {host} is not trusted: {getattr(cause, 'verify_message', cause)}. If a proxy or "
                "gateway of yours signs it, set SSL_CERT_FILE to its CA's file, then shut down and resume."
            )
        if isinstance(cause, ssl.SSLError) and "WRONG_VERSION_NUMBER" in str(cause):
            return ModelFault(f"{host} does not speak TLS. Check the scheme of ANTHROPIC_BASE_URL and of any proxy.")
        if isinstance(cause, httpx2.ProxyError) and re.search(r"\b40[37]\b|authenticat|password", str(cause), re.I):
            return ModelFault(f"The proxy refused the connection to {host}: {headline(str(cause))}.")
    return Transient(f"no connection to {host} ({headline(str(causes[-1]) or type(causes[-1]).__name__, 60)})")


def _causes(error: BaseException | None) -> Iterator[BaseException]:
    for _ in range(10):
        if error is None:
            return
        yield error
        error = error.__cause__ or error.__context__


def _is_passing(error: anthropic.APIStatusError) -> bool:
    status = error.status_code
    if status == 200:  # it came in the stream, so the headers do not speak of it
        return error.type in _PASSING
    if (advice := error.response.headers.get("x-should-retry")) in ("true", "false"):
        return bool(advice == "true")
    return status in (408, 409, 429) or (status >= 500 and status != 501) or error.error_code == "request_body_timeout"


def _asked_pause(headers: Mapping[str, str]) -> float:
    for name, unit in (("retry-after-ms", 0.001), ("retry-after", 1)):
        if re.fullmatch(r"\d+(\.\d+)?", asked := headers.get(name, "")):
            return float(asked) * unit
    return 0
