"""demo."""

import math
import signal
import sys
import threading
from collections.abc import Callable
from functools import partial

from swarm import Team
from swarm.cli.mail import message_text
from swarm.cli.output import has_terminal, say
from swarm.cli.start import attach_terminal, terminal_size
from swarm.demo import demo_team, history, is_over, tests_pass
from swarm_teamfiles.clock import poll
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.names import USER

_SCRIPTED = "The model in this demo is scripted: no key, no cost. The panes, mail, edits, tests and merges are real."


def demo() -> None:
    """Watch a real team fix a sample project, with a scripted model. Needs no key."""
    Team.require_tmux()
    for number in (signal.SIGTERM, signal.SIGHUP):
        signal.signal(number, lambda *_: sys.exit(1))
    watched = has_terminal()
    say(_SCRIPTED)
    with demo_team(pause=0.06 if watched else 0) as team:
        say("Before: the sample project has one commit, and two faults that no test finds.\n")
        log = team.mail_log()

        def print_new_mail() -> None:
            for logged in log.fresh():
                print(message_text(logged.message), flush=True)

        with team.opening_panes(terminal_size()):
            pass
        if watched:
            _watch(team)
        elif not poll(partial(_answer_for_person, team, print_new_mail), 120):
            raise SwarmError("The demo did not finish. `swarm doctor` may say why.")
        print_new_mail()
        passing, commits = tests_pass(team), history(team)
        say(f"\nAfter: the tests {'pass' if passing else 'fail'}, and this is the history:")
        say("\n".join(f"  {subject}" for subject in commits))
        say("The team is shut down and removed.")
    if not (watched or (passing and len(commits) == 3)):
        raise SwarmError("The demo's team did not land its fixes.")
    say('For a real team: export ANTHROPIC_API_KEY, then `swarm start "your goal"`.')


def _answer_for_person(team: Team, print_new_mail: Callable[[], None]) -> bool:
    """Tell the story so far, and answer for the person."""
    waiting = [request for request in team.requests() if request.to == USER]
    print_new_mail()
    for request in waiting:
        team.answer(request.id, approve=True, reason="the demo answers for you")
    return is_over(team)


def _watch(team: Team) -> None:
    """The session closes by itself a little after the end, or when the person detaches."""

    def close_after_the_end() -> None:
        poll(lambda: leaving.is_set() or is_over(team), math.inf, longest_pause=0.2)
        if not leaving.wait(8):
            team.shutdown(timeout=0, force=True)

    leaving = threading.Event()
    closer = threading.Thread(target=close_after_the_end, daemon=True)
    closer.start()
    try:
        _, is_inside = team.attach_command()
        attach_terminal(team).wait()
        if is_inside:  # switching returns at once
            closer.join()
    finally:
        leaving.set()
        closer.join()
