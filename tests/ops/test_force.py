"""Processes end however their owner does, and force works whatever is stuck."""

import os
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from threading import Event

import psutil
import pytest

from swarm.launcher.client import address, peer_address
from swarm.testing import call, say
from swarm.workspace import processes
from swarm_teamfiles.files import locked
from world import BIN, is_running, until

needs_linux = pytest.mark.skipif(sys.platform != "linux", reason="only Linux can follow a process that hides so well")
RETITLED = """perl -e '$0 = "dev-server" x 999; sleep 120' & echo $! >> "$HOME/pids"; """
NO_ENVIRONMENT = 'env -i /bin/sleep 120 & echo $! >> "$HOME/pids"; '
DAEMON = """(env -i setsid /bin/sh -c "/bin/sleep 120 & echo \\$! >> $HOME/pids" >/dev/null 2>&1 </dev/null); """
HIDERS = RETITLED + NO_ENVIRONMENT + DAEMON

pytestmark = pytest.mark.slow


@pytest.fixture
def hiders(world):
    """Waits for so many processes that the world cannot find by their environment, and gives a check on them."""
    file, found = world.home / "pids", []

    def started(count):
        until(lambda: file.exists() and len(file.read_text().split()) == count)
        found.extend(psutil.Process(int(pid)) for pid in file.read_text().split())
        return lambda: [process for process in found if is_running(process.pid)]

    yield started
    for process in found:
        with suppress(psutil.Error):
            process.kill()


@needs_linux
@pytest.mark.parametrize("ending", ["shutdown", "crash", "crash of swarm itself"])
def test_processes_that_hide_end_with_their_agent_and_no_others_do(world, hiders, ending):
    world.model.script("alice", call("Bash", command=HIDERS))
    world.model.script("bob", call("Bash", command="sleep 600 &"))
    world.swarm("create", "--no-console", "--mode", "bypassPermissions")
    stranger = world.own(subprocess.Popen(["/bin/sleep", "120"], env={}))
    for name in ("alice", "bob"):
        world.team.spawn(name, "Go")
    left = hiders(3)
    world.settle()
    if ending == "crash":
        world.kill("alice")
        until(lambda: not left(), what=left)
    else:
        if ending != "shutdown":
            world.launcher().kill()
            world.kill("alice")
        world.swarm("shutdown", "alice", "--force")
    assert left() == []
    assert stranger.poll() is None
    assert sum(process.name() == "sleep" for process in world.processes()) == 1


@needs_linux
def test_what_a_program_a_hook_and_a_set_up_start_ends_too(world, hiders):
    world.repository({"hide.sh": DAEMON})
    world.swarm("create", "--no-console")
    (world.root / "swarm/config.toml").write_text('hooks.teammate_idle = "sh hide.sh"')
    world.swarm("spawn", "alice", "Go", "--worktree", "--setup", "sh hide.sh")
    world.swarm("spawn", "tool", "--", "sh", "-c", "sh hide.sh; sleep 600")
    left = hiders(3)
    world.swarm("delete", "--force")
    assert left() == []


def test_a_command_that_times_out_takes_its_other_groups_along(world):
    def count(_):
        return say(str(sum(process.name() == "sleep" for process in world.processes())))

    world.run(call("Bash", command="setsid sleep 600 & (set -m; sleep 600 &); sleep 600", timeout=500), count)
    assert world.last_run.stdout == "0\n"


def test_with_no_tags_and_no_environments_the_notes_find_them(world, hiders, monkeypatch):
    """As on macOS. One command has ended, and the other is running when its agent dies."""
    steps = call("Bash", command=RETITLED + NO_ENVIRONMENT), call("Bash", command=NO_ENVIRONMENT + "wait")
    world.model.script("lead", *steps)
    running = world.background("run", "Go", "--mode", "bypassPermissions", "-t", "project")
    left = hiders(3)
    shell = left()[-1].ppid()
    until(lambda: any(f"{shell} " in note.read_text() for note in world.root.glob("swarm/processes/*")))
    running.kill()
    running.communicate()
    monkeypatch.setattr(processes, "_bears_mark", lambda *_: False)
    world.team.shutdown()
    assert left() == []


def test_a_note_of_a_pid_that_is_now_a_strangers_ends_nothing(world):
    stranger = world.own(subprocess.Popen(["/bin/sleep", "120"], env={}, start_new_session=True))
    (world.root / "swarm").mkdir()
    processes.note_started(stranger.pid, "run")
    note = world.root / "swarm/processes/run"
    note.write_text(note.read_text().rstrip() + "1\n")
    processes.end_descendants("run")
    assert stranger.poll() is None


def tmux_server(world):
    return psutil.Process(int(world.tmux("display", "-p", "#{pid}")))


def test_agents_work_on_and_leave_while_tmux_is_suspended(world):
    go, flood = Event(), say("A line of a long answer.\n\n" * 3000)
    world.model.script("alice", (flood + call("Bash", command="sleep 2")).but(after=go), say("Finished"))
    world.swarm("create", "--mode", "bypassPermissions")
    world.team.spawn("alice", "Go")
    world.shows("alice", "alice>")
    (server := tmux_server(world)).suspend()
    go.set()
    until(lambda: world.mail("user", "idle_notification"))
    world.swarm("shutdown", "--force", "--timeout", "1", timeout=25)
    until(lambda: world.processes() == [server], what=world.processes)
    assert world.member("alice").state == "stopped"


def test_force_needs_no_launcher_that_answers(world):
    world.model.script("alice", call("Bash", command="sleep 600"))
    world.swarm("create", "--mode", "bypassPermissions")
    world.team.spawn("alice", "Go")
    world.calls("alice")
    world.launcher().suspend()
    world.swarm("shutdown", "--force", "--timeout", "1", timeout=25)
    until(lambda: not world.processes(), what=world.processes)
    assert world.json("resume")["resumed"] == ["alice"]


@pytest.mark.parametrize("lock", ["team.lock", "members/alice.lock", "inboxes/alice.jsonl"])
def test_force_needs_no_lock(world, lock):
    world.swarm("create")
    world.team.spawn("alice")
    with locked(world.folder / lock):
        world.swarm("shutdown", "--force", "--timeout", "0", timeout=25)
        until(lambda: not world.processes(), what=world.processes)


def test_force_reaches_a_member_inside_a_suspended_process(world):
    world.swarm("start", "Go")
    world.swarm("spawn", "inner", "--in-process")
    os.kill(world.reaches("lead", "idle").pid, signal.SIGSTOP)
    world.swarm("shutdown", "inner", "--force", "--timeout", "0")
    assert world.member("inner").state == "stopped"
    assert world.member("lead").state != "crashed"


def test_sockets_that_a_cleaner_took_come_back(world):
    world.swarm("create")
    world.team.spawn("ann")
    for path in (address(world.folder), peer_address(world.folder), address(world.folder, "ann")):
        path.unlink()
    world.model.script("ann", call("Agent", prompt="A job"))
    world.team.send("ann", "Go")
    world.team.spawn("ben")
    assert not world.calls("ann", 2).results[0].get("is_error")
    assert peer_address(world.folder).exists()


@pytest.mark.parametrize("has_launcher", [True, False])
def test_tmuxs_socket_comes_back_and_the_team_stays_on_its_server(world, has_launcher):
    world.swarm("create")
    world.team.spawn("ann")
    server = tmux_server(world)
    if not has_launcher:
        world.launcher().suspend()
    shutil.rmtree(world.root / f"tmux/tmux-{os.getuid()}")
    if has_launcher:
        world.team.spawn("ben")
    else:
        world.tmux("-L", "outer", "new-session", "-d", "-x", "150", "-y", "40", f"{BIN}/swarm attach -t project")
        world.terminal_shows("ann>", "-L", "outer")
    assert tmux_server(world) == server
    assert "ann" in world.panes()


@pytest.mark.skipif(not shutil.which("unshare") or os.geteuid() != 0, reason="imitates a machine, which needs root")
def test_a_second_machine_is_told_which_one_runs_the_team(world):
    def elsewhere(*arguments):
        own_sockets = f"mount -t tmpfs -o mode=700 none {address(world.folder).parent}"
        script = f'hostname second && {own_sockets} && exec {BIN}/swarm "$@"'
        command = ["unshare", "--uts", "--mount", "sh", "-c", script, "sh", *arguments]
        return subprocess.run(command, env=world.env, cwd=world.project, capture_output=True, text=True)

    world.swarm("create")
    world.team.spawn("ann")
    world.swarm("shutdown", "ann")
    for arguments in (["spawn", "ben"], ["resume"]):
        assert f"runs on the machine {os.uname().nodename}, and this is second" in elsewhere(*arguments).stderr
    assert world.member("ben") is None
    assert "will restart it" in elsewhere("send", "ann", "From afar").stdout
    assert "From afar" in world.calls("ann").new
    assert elsewhere("shutdown").returncode == 0
    until(lambda: not world.processes(), what=world.processes)
