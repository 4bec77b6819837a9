"""Why a call to the model failed, by what can be done about it."""

from typing import Literal

from swarm_teamfiles.errors import SwarmError


class ModelFault(SwarmError):
    """Trying again now would not help."""


class Transient(ModelFault):
    def __init__(self, cause: str, retry_after: float = 0) -> None:
        super().__init__(cause)
        self.retry_after = retry_after


class TooLong(ModelFault):
    """The conversation must shrink. `window` is the server's limit, if it named one."""

    def __init__(self, cause: str, window: int | None = None) -> None:
        super().__init__(cause)
        self.window = window


class StaleThinking(ModelFault):
    """The server no longer accepts the conversation's thinking blocks."""


class Unsupported(ModelFault):
    """The model does not take one of the request's settings."""

    def __init__(self, cause: str, setting: Literal["thinking", "effort", "max_tokens"], most: int = 0) -> None:
        super().__init__(cause)
        self.setting, self.most = setting, most


class Refused(ModelFault):
    """Something in the conversation is refused, and will be for as long as it is there."""


class BadImages(Refused):
    """With no paths, any of them."""

    def __init__(self, cause: str, paths: list[str]) -> None:
        super().__init__(cause)
        self.paths = paths


class BadTool(Refused):
    def __init__(self, cause: str, tool: str) -> None:
        super().__init__(cause)
        self.tool = tool  # its place in the list, or its name
