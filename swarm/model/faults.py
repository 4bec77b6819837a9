"""Why a call to the model failed, by what can be done about it."""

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
