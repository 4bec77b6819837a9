"""What an error from the API means for the caller."""

import re
from collections.abc import Mapping

from swarm.model.faults import ModelFault, StaleThinking, TooLong, Transient
from swarm.model.sdk import anthropic
from swarm_teamfiles.text import headline

# An image that the API will not take counts too: only a compaction gets it out of the conversation.
_TOO_LONG = re.compile(r"prompt is too long|exceed\w*.context|context (size|length|window|limit)|\bimage\b", re.I)

_TOO_MUCH = ("request_json_values_limit_exceeded", "image_dimensions_too_large", "media_processing_failed")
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
    if status == 413 or error.error_code in _TOO_MUCH or (status == 400 and _TOO_LONG.search(str(body))):
        named = _NAMED_WINDOW.search(str(body))
        return TooLong(f"The conversation does not fit the model: {said}", int(named[1] or named[2]) if named else None)
    if status == 400 and re.search(r"bound to a different conversation|signature", said):
        return StaleThinking(f"The API refused the conversation's thinking blocks: {said}")
    if _is_passing(error):
        cause = (error.type or f"HTTP {status}").removesuffix("_error").replace("_", " ")
        return Transient(cause, _asked_pause(error.response.headers))
    return ModelFault(f"The API refused the request ({status} {error.type}): {said} {_ADVICE.get(status, '')}".strip())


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
