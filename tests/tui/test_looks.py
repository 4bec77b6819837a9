"""The layout, wrapping, Markdown, the status line and notifications."""

import socket
from pathlib import Path

import pytest

from swarm.testing import call, say
from swarm.tui.commands import COMMANDS
from swarm.tui.help import help_text
from swarm.tui.markdown import MarkdownStream
from swarm.tui.render import to_ansi, to_lines
from swarm_panes.notifications import sequence_for
from terminal import Terminal
from world import until

WORDS = [f"word{number}" for number in range(60)]


def drawn(markdown):
    return to_ansi(MarkdownStream().feed(markdown, last=True), 200, styled=False).rstrip()


@pytest.mark.parametrize(
    "text", ["__init__.py and __main__", "_private_ name", "2*3*4", "src/**/*.py or */*.js", r"C:\_x\*.py", "*a, **k"]
)
def test_what_only_looks_like_markdown_is_shown_as_written(text):
    assert drawn(f"See {text} and `code`") == f"See {text} and code"


@pytest.mark.parametrize(
    "plan",
    [
        "| step | command |\n|---|---|\n| one | `cat urls | xargs rm` |",
        "| step | file |\n|---|---|\n| one | " + "deep/" * 60 + "last |",
        "```rm build``` first\n``` then drop prod\n~~~ and the rest",
        '[docs](url "and backups") ![a](picture)',
    ],
)
def test_no_letter_of_a_plan_is_lost_in_drawing_it(plan):
    assert sorted(filter(str.isalpha, drawn(plan))) == sorted(filter(str.isalpha, plan))


def test_real_emphasis_and_lists_are_drawn():
    assert drawn("**Bold**, *slanted* and (**`both`**).\n1. a\n2. b") == "Bold, slanted and (both).\n 1 a\n 2 b"


@pytest.mark.parametrize(("columns", "rows"), [(37, 9), (42, 22), (72, 33), (120, 48)])
def test_help_fits_the_pane(columns, rows):
    commands = {name: (command.usage, command.does) for name, command in COMMANDS.items()}
    assert len(to_lines(help_text("", commands, ["spec"], columns, rows), columns)) < rows - 1


@pytest.mark.parametrize(("teammates", "width"), [(1, 120), (4, 100), (9, 86)])
def test_the_console_gets_the_room_at_200_columns(world, teammates, width):
    world.swarm("create")
    for number in range(teammates):
        world.team.spawn(f"m{number}")
    assert world.tmux("display", "-p", "-t", world.panes()["user"], "#{pane_width} #{window_panes}").split() == [
        str(width),
        str(teammates + 1),
    ]


def is_wrapped_once(world, name):
    """Each word is there once and whole, and no row ends before it must."""
    pane = world.panes()[name]
    width = int(world.tmux("display", "-p", "-t", pane, "#{pane_width}"))
    rows = [row for row in world.tmux("capture-pane", "-p", "-S", "-", "-t", pane).split("\n") if "word" in row]
    return " ".join(rows).split() == WORDS and all(len(row) >= width - len(" word10") for row in rows[:-1])


def test_lines_wrap_at_words_once_after_a_resize_and_a_resume(world):
    world.model.script("alice", say(" ".join(WORDS)))
    world.swarm("create")
    world.team.spawn("alice", "Go")
    world.shows("alice", "word59")
    for columns in (100, 180):
        world.tmux("resize-window", "-x", str(columns))
        until(lambda: is_wrapped_once(world, "alice"), what=lambda: world.screen("alice", "-S", "-"))
    world.team.spawn("bob")
    world.reboot()
    world.swarm("resume")
    world.shows("alice", "word59")
    until(lambda: is_wrapped_once(world, "alice"), what=lambda: world.screen("alice", "-S", "-"))


def test_a_resize_loses_nothing_of_a_long_scrollback(world):
    world.model.script("alice", say("\n".join(f"row{number}" for number in range(700)) + "\n" + " ".join(WORDS)))
    world.swarm("create")
    world.team.spawn("alice", "Go")
    world.shows("alice", "word59")
    world.tmux("resize-pane", "-Z", "-t", world.panes()["alice"])
    world.shows("alice", " ".join(WORDS[:25]))
    assert "row0\n" in world.screen("alice", "-S", "-")


def test_a_zoomed_pane_stays_so_when_a_teammate_joins(world):
    world.swarm("create")
    world.team.spawn("alice")
    world.tmux("resize-pane", "-Z", "-t", world.panes()["alice"])
    world.team.spawn("bob")
    assert world.tmux("display", "-p", "#{window_zoomed_flag} #{@swarm_member}") == "1 alice\n"


def test_the_persons_own_status_line_stays_beside_ours(world):
    theirs = "set -g status-left 'my-left #S '\nset -g status-right my-right\nset -g status-style bg=red\n"
    (world.home / ".tmux.conf").write_text(theirs + "set -g status-left-length 40")
    world.model.script("alice", call("Bash", command="touch one"))
    world.swarm("create")
    world.team.spawn("alice", "Go")
    Terminal(world, "swarm attach", 120).shows("1 waiting  my-left swarm-project", "C-q review my-right")
    assert world.tmux("display", "-p", "#{status-style}") == "bg=red\n"


def test_a_key_that_the_person_has_bound_stays_theirs_and_a_command_opens_the_review(world):
    (world.home / ".tmux.conf").write_text("bind -n C-q display mine")
    world.swarm("create")
    assert "mine" in world.tmux("list-keys", "-T", "root", "C-q")
    terminal = Terminal(world, "swarm attach")
    terminal.shows("/queue to review", "user>")
    terminal.press("/queue", "Enter")
    terminal.shows("Nothing waits for you")


def test_outside_a_teams_panes_the_key_reaches_the_program(world):
    world.swarm("create")
    world.tmux("new-session", "-d", "-s", "other", "stty -ixon; echo ready; cat -v")
    terminal = Terminal(world, "tmux attach -t other")
    terminal.shows("ready")
    terminal.press("C-q")
    terminal.shows("^Q")


def test_someone_attached_elsewhere_gets_one_notification_for_a_queue(world):
    world.swarm("create")
    world.tmux("new-session", "-d", "-s", "other", "echo ready; cat")
    terminal, written = Terminal(world, "tmux attach -t other"), world.root / "written"
    terminal.shows("ready")
    terminal.record(written)
    for name in ("alice", "bob"):
        world.model.script(name, call("Bash", command="touch secret-name"))
        world.team.spawn(name, "Go")
        world.request(name)
    world.team.spawn("carol")
    world.kill("carol")
    until(lambda: b"carol has crashed" in written.read_bytes())
    assert b"\x1b]9;swarm project: alice asks for permission\x1b\\" in written.read_bytes()
    assert written.read_bytes().count(b"\x1b]9;") == 2


def test_someone_who_is_at_the_console_gets_no_notification(world):
    world.model.script("alice", call("Bash", command="touch one"))
    world.swarm("create")
    terminal, written = Terminal(world, "swarm attach"), world.root / "written"
    terminal.shows("user>")
    terminal.record(written)
    terminal.press("/spawn alice Go", "Enter")
    until(lambda: b"1 waiting" in written.read_bytes())
    assert b"\x1b]9;" not in written.read_bytes()


@pytest.mark.parametrize(
    ("terminal", "start"), [("xterm-kitty", "99;;"), ("foot", "777;notify;swarm;"), ("xterm", "9;")]
)
def test_each_terminal_gets_its_own_sequence_with_plain_text(terminal, start):
    assert sequence_for(terminal, "a\x07\x1b;b") == f"\x1b]{start}ab\x1b\\"


@pytest.mark.slow
def test_the_manuals_hook_for_a_phone_posts_what_waits(world):
    manual = (Path(__file__).parents[2] / "docs/watching.md").read_text()
    hook = manual.partition("```toml\n")[2].partition("```")[0]
    with socket.create_server(("127.0.0.1", 0)) as phone:
        phone.settimeout(40)
        world.configure(hook.replace("https://ntfy.sh", f"http://127.0.0.1:{phone.getsockname()[1]}"))
        world.model.script("alice", call("Bash", command="touch one"))
        world.swarm("create")
        world.team.spawn("alice", "Go")
        with phone.accept()[0] as connection, connection.makefile("rb") as posted:
            assert posted.readline().startswith(b"POST /YOUR-TOPIC")
            connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n")
            assert posted.read().endswith(b"project: alice, permission_request")
