"""Progress as plain lines on standard error, where there is no terminal."""

import sys

from swarm.agent.events import BackingOff, CallEnded, Event, Remark, Sink
from swarm_teamfiles.schema import Member
from swarm_teamfiles.text import headline, visible


def progress_of(member: Member) -> Sink:
    def emit(event: Event) -> None:
        match event:
            case CallEnded():
                line = headline(event.title) + (f" failed: {headline(event.output, 200)}" if event.is_error else "")
            case BackingOff(cause=str()):
                line = str(event)
            case Remark() if member.role != "workflow":  # its steps have told their failures
                line = headline(event.text, 400)
            case _:
                return
        print(visible(f"{member.name}: {line}"), file=sys.stderr, flush=True)

    return emit
