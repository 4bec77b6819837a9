"""What each stop reason means for the conversation."""

from swarm.agent.markup import notice
from swarm.model.client import Answer
from swarm.transcript.records import Reply

_COMPLETE = ("tool_use", "end_turn", "stop_sequence", "pause_turn")
_CUT = (
    "Your reply was cut off at the output limit, and none of its tool calls ran. "
    "Go on from where it stopped, in smaller steps."
)
_MALFORMED = "Your last reply was discarded because a tool call in it was malformed. Nothing ran. Try again."


def keep(answer: Answer, model: str) -> Reply:
    """The part of an answer that may run and may be sent back to the API."""
    content = [block for block in answer.content if block["type"] != "text" or block["text"].strip()]
    follow_up = None
    if answer.stop_reason == "schema_enforcement_failed":
        content, follow_up = [], notice(_MALFORMED)
    elif answer.stop_reason not in _COMPLETE:
        # A cut-off call looks whole, with an argument silently missing.
        content, follow_up = [block for block in content if block["type"] != "tool_use"], notice(_CUT)
    while content and content[-1]["type"] not in ("text", "tool_use"):
        content.pop()
    return Reply(content=content, stop_reason=answer.stop_reason, model=model, spend=answer.spend, follow_up=follow_up)
