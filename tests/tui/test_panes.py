import re
from threading import Event

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.testing import call, say
from swarm_panes import session
from world import until

HOSTILE = "\x1b]2;owned\x07\x1b[2J[bold red]x[/] #{pane_pid} #(touch pwned) <b>&#27;[1m</b> [a](file:///x)"


def sizes(world):
    fields = "#{@swarm_member} #{window_index} #{pane_left} #{pane_width} #{pane_height}"
    rows = [line.split() for line in world.tmux("list-panes", "-a", "-F", fields).splitlines()]
    return {name: tuple(map(int, numbers)) for name, *numbers in rows if numbers[3:]}


def alice_does(world, *steps, prompt="Go"):
    world.model.script("alice", *steps)
    world.swarm("create", "--mode", "bypassPermissions")
    world.team.spawn("alice", prompt)


@pytest.fixture
def idle_alice(world):
    alice_does(world, prompt=None)
    world.shows("alice", "alice>")


def test_a_pane_shows_the_work(world):
    world.write({"a.py": "x = 1\n"})
    edit = call("Edit", file_path="a.py", old_string="1", new_string="2")
    markdown = "# Title\nSome **bold** words\n- point\n```python\nprint(1)\n```\n| a | b |\n|---|---|\n| 1 | 2 |\n"
    steps = edit + call("Bash", command="seq 200000"), say(markdown + "The end")
    alice_does(world, *steps, prompt="Go " + "long " * 200_000)
    world.shows("alice", "The end")
    screen = world.screen("alice", "-S", "-")
    for text in ("more characters", "● Edit(a.py) Updated", "+x = 2", "Some bold words", "• point", "  print(1)"):
        assert text in screen
    assert "```" not in screen
    assert "|---" not in screen
    assert re.search(r"\x1b\[32m *\+x = 2", world.screen("alice", "-e", "-S", "-"))
    pane = world.panes()["alice"]
    until(lambda: re.fullmatch(r"idle · \d+k · \$[\d.]+\n", world.tmux("display", "-p", "-t", pane, "#T")))


def test_a_pane_obeys_nothing_in_the_models_text(world):
    alice_does(world, say(HOSTILE))
    world.shows("alice", "<b>&#27;[1m</b>")
    assert "\\x1b]2;owned\\x07\\x1b[2J[bold red]x[/] #{pane_pid}" in world.screen("alice", "-S", "-")
    world.settle()
    world.team.shutdown("alice")
    assert not (world.project / "pwned").exists()


def test_a_half_typed_line_outlasts_mail(world, idle_alice):
    world.type("alice", "half a li")
    world.shows("alice", "alice> half a li")
    world.team.send("alice", "Mail in between")
    world.shows("alice", "Mail in between")
    world.settle()
    world.type("alice", "ne", "Enter")
    assert ">\nhalf a line\n<" in world.calls("alice", 2).new


def test_a_paste_is_one_message_and_one_entry_of_the_history(world, idle_alice):
    world.tmux("set-buffer", "first\nsecond")
    world.tmux("paste-buffer", "-p", "-t", world.panes()["alice"])
    world.type("alice", "Enter")
    assert "first\nsecond" in world.calls("alice").new
    world.settle()
    world.type("alice", "Up", "Enter")
    assert "first\nsecond" in world.calls("alice", 2).new


def test_escape_interrupts_a_turn(world, idle_alice):
    world.model.script("alice", say("Never").but(after=Event()))
    world.type("alice", "Go", "Enter")
    world.calls("alice")
    world.type("alice", "Escape")
    assert "interrupted" in world.reaches("alice", "idle").error


def test_a_second_ctrl_c_stops_an_idle_teammate(world, idle_alice):
    world.reaches("alice", "idle")
    world.type("alice", "C-c")
    world.shows("alice", "Ctrl-C again")
    world.type("alice", "C-c")
    world.reaches("alice", "stopped")


def touch(name):
    return call("Bash", command=f"touch {name}")


def asks_at_the_console(world, *names):
    world.model.script("alice", *map(touch, names))
    world.swarm("create")
    world.team.spawn("alice", "Go")
    can_answer(world, names[0])


def can_answer(world, name):
    until(lambda: f"touch {name}" in (screen := world.screen("user")) and "y: yes" in screen)


def status_bar(world):
    return world.tmux("display", "-p", "#{T:status-left}")


def test_a_key_typed_before_a_request_came_does_not_answer_it(world):
    hold = Event()
    world.model.script("alice", touch("one").but(after=hold))
    world.swarm("create")
    world.type("user", "/spawn alice Go", "Enter")  # typed before the console has loaded
    world.shows("user", "alice working")
    world.type("user", "y")
    world.shows("user", "user> y")
    hold.set()
    world.shows("user", "touch one")
    world.type("user", "Enter")
    world.shows("user", "came while you were typing")
    assert not (world.project / "one").exists()
    can_answer(world, "one")
    world.type("user", "y", "Enter")
    until((world.project / "one").exists)


def test_the_console_calls_attention_to_a_request_until_it_is_answered_elsewhere(world):
    asks_at_the_console(world, "one")
    until(lambda: "1 waiting" in status_bar(world))
    assert world.tmux("display", "-p", "#{window_bell_flag} #{T:status-right}").startswith(
        "1 C-q review · C-b then o pane"
    )
    world.team.deny(world.request().id)
    until(lambda: "touch one" not in world.screen("user") and "waiting" not in status_bar(world))


def test_the_console_takes_yes_no_and_always_for_answers(world):
    asks_at_the_console(world, "one", "two", "three", "four")
    world.type("user", "y", "Enter")
    can_answer(world, "two")
    world.type("user", "n not that one", "Enter")
    assert "not that one" in world.calls("alice", 3).new
    can_answer(world, "three")
    world.type("user", "a", "Enter")
    world.shows("user", "touch four")
    assert world.json("rules")[0]["rule"] == "Bash(touch three)"


def test_the_console_takes_mail_and_commands(world, idle_alice):
    world.type("user", "@all Hello there", "Enter", "/help", "Enter", "@nobody x", "Enter")
    world.shows("user", "no member 'nobody'")
    assert "/mode MODE" in world.screen("user")
    assert world.mail("alice")[-1]["text"] == "Hello there"
    world.type("user", "/shutdown", "Enter")
    until(lambda: not world.processes(), what=world.processes)


def test_twelve_teammates_are_readable_on_a_small_terminal_and_follow_a_resize(world):
    world.swarm("create")
    outer = ("-L", "terminal")
    world.tmux(*outer, "new-session", "-d", "-x", "80", "-y", "24", "env -u TMUX swarm attach")
    until(lambda: sizes(world)["user"][2] == 80)
    for number in range(12):
        world.team.spawn(f"m{number}")

    def readable(windows):
        found = sizes(world)
        return len({w for w, *_ in found.values()}) == windows and all(
            w >= 37 and h >= 8 for *_, w, h in found.values()
        )

    assert readable(4)
    assert len(sizes(world)) == 13
    assert sizes(world)["user"][:2] == (0, 0)
    world.tmux(*outer, "resize-window", "-x", "200", "-y", "50")
    until(lambda: sum(window == 0 for window, *_ in sizes(world).values()) == 10, what=lambda: sizes(world))
    world.team.shutdown("m0", "m1", "m2")
    assert readable(1)
    world.tmux(*outer, "resize-window", "-x", "80", "-y", "24")
    until(lambda: readable(3), what=lambda: sizes(world))
    assert world.tmux("display", "-p", "#{@swarm_member}") == "user\n"


def test_layout_windows_gives_each_its_own(world):
    world.swarm("create", "--layout", "windows")
    for name in ("alice", "bob"):
        world.team.spawn(name)
    assert world.tmux("list-windows", "-F", "#W #{window_panes}").split("\n")[:3] == ["team 1", "alice 1", "bob 1"]


@given(st.integers(20, 400), st.integers(5, 120), st.booleans(), st.data())
def test_a_layout_within_capacity_has_only_readable_panes(width, height, with_console, data):
    panes = data.draw(st.integers(1, session.window_capacity(width, height, with_console=with_console)))
    cells = re.findall(
        r"(\d+)x(\d+),\d+,\d+,0(?![\dx])", session.describe_layout(width, height, panes, with_console=with_console)
    )
    assert len(cells) == panes
    assert panes == 1 or all(int(across) >= 37 and int(down) >= 9 for across, down in cells)


def test_start_and_attach_hold_the_terminal_until_a_detach_and_a_lead_that_fails_gives_it_back(world):
    outer = ("-L", "terminal")
    script = "ANTHROPIC_BASE_URL=oops swarm start Go; echo failed=$?; swarm start Go; echo started=$?; read x; "
    script += "swarm attach; echo attached=$?; sleep 600"
    world.tmux(*outer, "new-session", "-d", "-x", "160", "-y", "40", "-c", str(world.project), f"unset TMUX; {script}")

    world.calls("lead")
    world.terminal_shows("lead>", *outer)
    world.tmux(*outer, "send-keys", "C-b", "d")
    screen = world.terminal_shows("started=0", *outer)
    assert "must start with http" in screen
    assert "failed=1" in screen
    assert len(world.json("teams")) == 1
    world.tmux(*outer, "send-keys", "Enter")
    world.terminal_shows("lead>", *outer)
    world.swarm("shutdown")
    world.terminal_shows("attached=0", *outer)
