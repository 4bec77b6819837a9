"""demo."""

import math
import signal
import sys
import threading
from functools import partial

from swarm.cli.mail import message_text
from swarm.cli.output import has_terminal, say
from swarm.cli.start import attach_terminal, terminal_size
from swarm.demo import setup
from swarm.ops import approvals, create, panes, shutdown
from swarm.state.mail import MailLog
from swarm.state.requests import open_requests
from swarm_teamfiles.clock import poll
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER
from swarm_teamfiles.store import Store

_SCRIPTED = "The model in this demo is scripted: no key, no cost. The panes, mail, edits and tests are real."


def demo() -> None:
    """Watch a real team fix a sample project, with a scripted model. Needs no key."""
    panes.require_tmux()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    watched = has_terminal()
    say(_SCRIPTED)
    with setup.demo_team(pause=0.06 if watched else 0) as store:
        say(f"Before: the sample project's tests {'pass' if setup.tests_pass(store) else 'fail'}.\n")
        log = MailLog(store)
        with create.opening_panes(store, terminal_size()):
            pass
        if watched:
            _watch(store)
        elif not poll(partial(_stand_in, store, log), 120):
            raise SwarmError("The demo did not finish. `swarm doctor` may say why.")
        for logged in log.fresh():
            print(message_text(logged.message))
        passing = setup.tests_pass(store)
        say(f"\nAfter: the tests {'pass' if passing else 'still fail'}. The team is shut down and removed.")
    if not passing and not watched:
        raise SwarmError("The demo's team did not fix the tests.")
    say('For a real team: export ANTHROPIC_API_KEY, then `swarm start "your goal"`.')


def _stand_in(store: Store, log: MailLog) -> bool:
    """Tell the story so far, and answer for the person."""
    waiting = [request for request in open_requests(store) if request.to == USER]
    for logged in log.fresh():
        print(message_text(logged.message), flush=True)
    for request in waiting:
        approvals.answer(store, store.read().person, request.id, approve=True, reason="the demo answers for you")
    return setup.is_over(store)


def _watch(store: Store) -> None:
    """The session closes by itself a little after the end, or when the person detaches."""

    def bring_down_the_curtain() -> None:
        poll(lambda: leaving.is_set() or setup.is_over(store), math.inf, longest_pause=0.2)
        if not leaving.wait(8):
            shutdown.shut_down(store, store.read().person, [], timeout=0, force=True)

    leaving = threading.Event()
    curtain = threading.Thread(target=bring_down_the_curtain, daemon=True)
    curtain.start()
    try:
        attach_terminal(store).wait()
        if panes.session_of(store).surrounds_us():  # switching returns at once
            curtain.join()
    finally:
        leaving.set()
        curtain.join()
