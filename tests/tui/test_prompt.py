"""What can be typed into a pane: commands, the shell, files, Tab, and text that only looks like those."""

from threading import Event

import pytest

from swarm.testing import call, say
from world import is_running, until


@pytest.fixture
def alice(world):
    world.repository({"notes.md": "The launch is on Friday.\n", "src/my app.py": "x = 1\n", ".env": "KEY=hunter2\n"})
    world.swarm("create", "--mode", "bypassPermissions", "--layout", "windows")
    world.team.spawn("alice")
    world.shows("alice", "alice>")


def enter(world, line, pane="alice"):
    world.tmux("send-keys", "-l", "-t", world.panes()[pane], "--", line)
    world.type(pane, "Enter")


def test_status_cost_and_report_call_no_model(world, alice):
    world.commands("alice", "true")
    for line, shown in (("/status", "NAME "), ("/cost", "(team) "), ("/report", "their last word")):
        enter(world, line)
        world.shows("alice", shown)
    assert len(world.model.seen("alice")) == 2


def test_diff_undo_and_redo_mean_the_panes_agent(world, alice):
    world.commands("alice", "echo Moved >> notes.md")
    enter(world, "/diff")
    world.shows("alice", "2+ Moved")
    enter(world, "/undo")
    world.shows("alice", "type /undo alice")
    assert "Moved" in (world.project / "notes.md").read_text()
    enter(world, "/undo alice")
    world.shows("alice", "Restored notes.md")
    assert "Moved" not in (world.project / "notes.md").read_text()
    enter(world, "/redo alice", "user")
    until(lambda: "Moved" in (world.project / "notes.md").read_text())


def test_merge_lands_a_worktree(world, alice):
    world.commands("bob", "touch b && git add b && git commit -qm 'Add b'", worktree=True)
    enter(world, "/merge", "bob")
    world.shows("bob", "Merged the work of bob")
    assert (world.project / "b").exists()


def test_compact_summarises_and_clear_forgets_without_a_model_call(world, alice):
    world.commands("alice", "echo pineapple")
    world.model.script("alice", say("It was about fruit."))
    enter(world, "/compact keep the fruit")
    world.shows("alice", "has compacted")
    assert "The person adds: keep the fruit" in str(world.model.seen("alice")[-1].body["messages"])
    calls = len(world.model.seen("alice"))
    enter(world, "/clear")
    world.shows("alice", "has cleared")
    assert "pineapple" not in world.screen("alice", "-S", "-")
    world.team.shutdown("alice", force=True)
    enter(world, "@alice Next job", "user")
    sent = str(world.calls("alice", calls + 1).body["messages"])
    assert "Next job" in sent
    assert "fruit" not in sent
    assert "pineapple" not in sent


def test_clear_is_refused_in_the_middle_of_a_job(world, alice):
    world.model.script("alice", call("Bash", command="sleep 60"))
    world.team.send("alice", "Go")
    world.reaches("alice", "working")
    enter(world, "/clear")
    world.shows("alice", "would forget its job")


def test_a_shell_command_is_the_persons_own_and_has_no_model_key(world, alice):
    enter(world, "!cat notes.md; echo key=[$ANTHROPIC_API_KEY]; swarm mode plan; exit 3")
    world.shows("alice", "It exited with status 3")
    assert "The launch is on Friday.\nkey=[]\nTeam project is now in mode plan." in world.screen("alice")
    assert not world.model.seen("alice")


def test_of_a_long_output_the_start_and_the_end_are_shown_and_all_is_kept(world, alice):
    enter(world, "!seq 50000")
    world.shows("alice", "49999\n50000")
    assert "299\n300\n… all of it is in" in world.screen("alice", "-S", "-")
    assert len(next(world.folder.glob("outputs/shell-*")).read_text().split()) == 50_000


@pytest.mark.parametrize("ending", ["Escape", "shutdown"])
def test_a_shell_command_is_not_left_running(world, alice, ending):
    enter(world, "!sleep 600 & echo $! > pid; echo begun$((1+1)); wait")
    world.shows("alice", "begun2")
    if ending == "Escape":
        world.type("alice", "Escape")
    else:
        world.team.shutdown("alice")
    until(lambda: not is_running(int((world.project / "pid").read_text())))


def test_a_mentioned_file_is_attached_unless_the_rules_forbid_it(world, alice):
    world.swarm("rules", "--deny", "Read(./.env)")
    enter(world, r"@notes.md, @src/my\ app.py and @.env; not me@notes.md or @missing.md")
    given = world.calls("alice").new
    assert given.count("The launch is on Friday.") == 1
    assert "x = 1" in given
    assert "@.env could not be read" in given
    assert "hunter2" not in given


def test_an_agents_mail_attaches_nothing(world, alice):
    world.swarm("join", "script")
    world.swarm("send", "alice", "See @notes.md", "--as", "script")
    assert "Friday" not in world.calls("alice").new


def test_only_what_the_person_wrote_attaches_a_file(world, alice):
    world.commands("bob", "touch b", worktree=True)
    world.swarm("merge", "bob", "--check", "printf 'x @notes.md @~a\\0b'; exit 1", status=1)
    world.team.send("bob", "About this line:\n> see @notes.md\nand @~a\0b")
    world.settle()
    given = str(world.model.seen("bob")[-1].body["messages"])
    assert "About this line" in given
    assert "Friday" not in given


def test_a_clear_that_arrives_in_a_turn_is_dropped(world, alice):
    hold = Event()
    world.model.script("alice", call("Glob", pattern="*").but(after=hold), say("Done"))
    world.team.send("alice", "THE-JOB")
    world.calls("alice")
    with open(world.folder / "inboxes/alice.jsonl", "a") as inbox:
        inbox.write('{"from":"user","type":"compact_request","clear":true,"text":"Clear"}\n')
    hold.set()
    assert "THE-JOB" in str(world.calls("alice", 2).body["messages"])


def test_text_that_only_looks_like_pane_syntax_is_sent_as_text(world, alice):
    lines = ["@property is wrong here", "@types/node is missing", "/usr/bin/env fails", "/tmp is full"]
    lines += ["/status returns 500", "/clear the cache first", "/undo that last rename", "/login is slow"]
    lines += ["!important is overused", "!= is meant", "![logo](a.png)", "!!! stop", "@@ -1 +1 @@"]
    for line in lines:
        enter(world, line)
    until(lambda: len(world.mail("alice")) >= len(lines), what=lambda: world.screen("alice"))
    assert [message["text"] for message in world.mail("alice")] == lines


def test_a_misspelt_name_or_command_is_refused(world, alice):
    for line, said in (("@alcie hello", "no member 'alcie'"), ("/stauts", "Is /status meant?")):
        enter(world, line)
        world.shows("alice", said)
    assert not world.mail("alice")


def test_tab_completes_names_commands_and_paths(world, alice):
    for begun, whole in (
        ("@al", "@al"),
        ("@ali", "@alice "),
        ("/und", "/undo "),
        ("see @src/m", r"see @src/my\ app.py "),
    ):
        world.type("user", begun, "Tab", "|")
        world.shows("user", f"user> {whole}|")
        world.type("user", "C-c")
    world.type("user", "/s", "Tab")
    world.shows("user", "/sandbox, /sandboxed, /shutdown, /spawn, /status")


def test_a_pane_shows_a_commands_last_lines_and_a_key_shows_all(world, alice):
    world.commands("alice", "seq -f line%g 20")
    world.shows("alice", "… 17 more lines (Ctrl-O)\n  line18\n  line19\n  line20")
    assert "line1\n" not in world.screen("alice")
    world.type("alice", "C-o")
    world.shows("alice", "line1\n  line2\n")
