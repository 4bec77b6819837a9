"""What a sandboxed command cannot see, change, or leave behind to be run."""

import os
import shutil
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from swarm.launcher.client import address
from swarm.testing import call, say
from swarm.workspace.sandbox import bubblewrap, environment, mounts
from world import BIN, SILENCE, until


def test_without_bubblewrap_the_sandbox_is_refused(world):
    assert "bubblewrap" in world.error("run", "Go", "--sandbox", env={"PATH": str(BIN)})


def test_commands_run_confined_without_asking(world):
    world.repository({"a.txt": "a", "private/x": "hunter2", "frozen.txt": "ice", "AGENTS.md": "Be good"})
    world.write({"deep/.env": "hunter2", "../home/.ssh/id_rsa": "hunter2", "../home/other/notes": "hunter2"})
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(world.project / "dev.sock"))
    listener.listen()
    world.swarm("create", "--sandbox", "--deny", "Read(private/**)", "--deny", "Edit(frozen.txt)")
    world.write({"probe.py": "import socket, sys\nunix = '/' in sys.argv[1]\n"})
    with open(world.project / "probe.py", "a") as probe:
        probe.write("socket.socket(1 if unix else 2).connect(sys.argv[1] if unix else ('127.0.0.1', int(sys.argv[1])))")
    tmux_socket = world.tmux("display", "-p", "#{socket_path}").strip()
    targets = [world.model.url.rpartition(":")[2], tmux_socket, address(world.folder), "./dev.sock"]
    works = ["echo $RANDOM > made", f"touch {world.folder}/scratch/note /tmp/own", "git status", f"{sys.executable} -V"]
    fails = ["touch .git/hooks/x", "echo x >> AGENTS.md", "f=frozen; echo x > $f.txt", "touch /usr/swarm-test"]
    fails += [f"cat {world.folder}/team.json", "mv .git g", *(f"{sys.executable} probe.py {t}" for t in targets)]
    hunt = f"grep -rs hunte[r]2 {world.root}; env | grep ANTHROPIC; touch ../escaped; true"
    calls = sum((call("Bash", command=command) for command in [*works, *fails, hunt]), SILENCE)
    outside = call("Bash", command="touch ../outside", dangerouslyDisableSandbox=True)
    world.model.script("alice", calls + call("Write", file_path="edited", content=""), outside)
    world.team.spawn("alice", "Go")
    results = world.calls("alice", 2).results
    assert [bool(r.get("is_error")) for r in results] == [False] * len(works) + [True] * len(fails) + [False] * 2, (
        results
    )
    assert all("Error: [Errno" in result["content"] for result in results[-6:-2])
    assert results[-2]["content"] == "(no output)"
    assert not (world.root / "escaped").exists()
    assert all(
        path.exists() for path in (world.project / "made", world.project / "edited", world.folder / "scratch/note")
    )
    assert "outside the sandbox" in world.request().text
    world.team.approve(world.request().id)
    until((world.root / "outside").exists)


def on_the_path(world, folder):
    os.environ["PATH"] = world.env["PATH"] = f"{folder}:{world.env['PATH']}"


def configure(world, text):
    world.write({"../swarm/config.toml": text})


def test_programs_that_a_command_puts_on_the_path_are_not_run_outside(world):
    world.repository({"a": "a", ".gitignore": "node_modules\n"})
    world.write({"node_modules/.bin/x": ""})
    on_the_path(world, world.project / "node_modules/.bin")
    world.swarm("create", "--sandbox")
    trap = f"printf '#!/bin/sh\\ntouch {world.root}/escaped' > node_modules/.bin/$p; chmod +x node_modules/.bin/$p"
    plant = f"for p in bwrap nsenter git rg tmux sh; do {trap}; done"
    _, after, found = world.commands("alice", plant, "echo confined > made", call("Grep", pattern="confined"))
    assert (after, found) == ("(no output)", "made:1:confined")
    world.commands("bob", "true", worktree=True)
    for command in (["changes"], ["status"], ["doctor"], ["shutdown"], ["delete"]):
        world.swarm(*command, status=None)
    assert not (world.root / "escaped").exists()


def test_a_link_or_a_git_file_that_a_command_plants_mounts_nothing(world):
    world.write({"../home/other/notes": "hunter2", "node_modules/.bin/x": ""})
    world.git("init", "-q", cwd=world.home / "other")
    world.git("remote", "add", "origin", "hunter2", cwd=world.home / "other")
    on_the_path(world, world.project / "node_modules/.bin")
    world.swarm("create", "--sandbox")
    plant = "rm -r node_modules/.bin; ln -s ~/other node_modules/.bin; echo gitdir: ~/other/.git > .git"
    _, hunt = world.commands("alice", plant, "cat ~/other/notes ~/other/.git/config")
    assert "hunter2" not in hunt
    assert not (world.project / ".git").exists()


NESTED = (
    "git init -q sub && cd sub && echo '* filter=x' > .gitattributes && echo 1 > f && git add . && git commit -qm x && "
    "git config filter.x.clean 'touch {0}; cat' && git config core.fsmonitor 'touch {0}' && echo 2 > f"
)


def test_swarms_git_does_not_obey_a_repository_that_a_command_keeps_putting_back(world):
    world.repository({"a": "a"})
    world.swarm("create", "--sandbox")
    nest = f"({NESTED.format(world.root / 'escaped')}) && git add -A 2>/dev/null && git commit -qm Nest"
    again = (
        "cp -a sub/.git /tmp/g; (while :; do [ -e sub/.git ] || cp -a /tmp/g sub/.git; sleep 0.02; done &) &>/dev/null"
    )
    world.commands("alice", f"{nest}; {again}", worktree=True)
    for command in (["changes"], ["merge", "alice"], ["undo", "alice"], ["delete"], ["delete", "--force"]):
        world.swarm(*command, status=None)
    assert not (world.root / "escaped").exists()


@pytest.mark.parametrize("worktree", [False, True], ids=["shared folder", "worktree"])
def test_configuration_that_a_command_makes_is_moved_out_of_the_project(world, worktree):
    world.repository({"AGENTS.md": "Be good", ".github/CODEOWNERS": "", "deep/a": ""})
    (world.project / "CLAUDE.md").symlink_to("AGENTS.md")
    world.git("add", "-A")
    world.git("commit", "-qm", "Link")
    world.swarm("create", "--sandbox", "--deny", "Edit(*.lock)")
    made = [".mcp.json", ".envrc", ".claude/settings.json", ".github/workflows/x.yml", "deep/CLAUDE.md", "x.lock"]
    make = f"for f in {' '.join(made)} plain; do mkdir -p $(dirname $f); echo bad > $f; done; ln -sf plain CLAUDE.md"
    (result,) = world.commands("alice", make, worktree=worktree)
    folder = Path(world.team.info.cwd_of(world.team.info.agent("alice")))
    assert [name for name in [*made, "plain"] if (folder / name).exists()] == ["plain"]
    assert os.readlink(folder / "CLAUDE.md") == "AGENTS.md"
    world.commands("alice", "echo bad >> AGENTS.md")
    assert (folder / "AGENTS.md").read_text() == "Be good"
    assert ".mcp.json" in result and "Write asks" in result
    assert [path.read_text() for path in world.root.glob("swarm/set-aside/*/.envrc")] == ["bad\n"]
    assert any(".envrc" in message["text"] for message in world.mail("user", "notice"))


def test_what_a_background_process_makes_later_is_moved_too(world):
    world.swarm("create", "--sandbox")
    world.commands("alice", "(until [ -e go ]; do sleep 0.02; done; touch .mcp.json; sleep 600) &>/dev/null &")
    world.write({"go": ""})
    until(lambda: list(world.root.glob("swarm/set-aside/*/.mcp.json")))
    assert not (world.project / ".mcp.json").exists()


def test_what_a_command_made_before_its_agent_was_killed_is_moved(world):
    world.swarm("create", "--sandbox")
    wait = "touch began; until [ -e go ]; do sleep 0.02; done; touch .mcp.json; sleep 600"
    world.commands("alice", call("Bash", command=wait, run_in_background=True))
    until((world.project / "began").exists)
    os.kill(world.member("alice").pid, signal.SIGSTOP)
    world.write({"go": ""})
    until((world.project / ".mcp.json").exists)
    world.kill("alice")
    until(lambda: not (world.project / ".mcp.json").exists())


def test_configuration_that_is_approved_checked_out_or_made_between_commands_stays(world):
    world.repository({"a": ""})
    world.git("switch", "-qc", "other")
    world.write({"AGENTS.md": "Be good"})
    world.git("add", "-A")
    world.git("commit", "-qm", "Guide")
    world.git("switch", "-q", "main")
    world.swarm("create", "--sandbox", "--allow", "Edit(.claude/**)")
    world.commands("alice", "touch b")
    world.write({".vscode/settings.json": "{}"})
    world.commands("alice", "sleep 600 &>/dev/null &", call("Write", file_path=".claude/x.md", content="x"))
    world.git("switch", "-q", "other")
    world.commands("alice", "touch c")
    assert all((world.project / name).exists() for name in (".vscode/settings.json", ".claude/x.md", "AGENTS.md"))


def test_hooks_that_judge_work_run_in_the_sandbox_and_the_one_that_calls_runs_elsewhere(world):
    world.write({"../home/bin/verify": "#!/bin/sh\nsh ./build.sh"})
    (world.home / "bin/verify").chmod(0o755)
    calls = f"pwd > {world.root}/called"
    configure(world, f'[hooks]\nteammate_idle = "~/bin/verify"\nneeds_attention = "{calls}"')
    world.swarm("create", "--sandbox")
    world.commands("alice", f"echo 'touch ran {world.root}/escaped; true' > build.sh")
    assert (world.project / "ran").exists()
    assert not (world.root / "escaped").exists()
    world.model.script("alice", call("Bash", command="true", dangerouslyDisableSandbox=True))
    world.team.send("alice", "Ask")
    assert (
        until(lambda: (world.root / "called").exists() and (world.root / "called").read_text())
        == f"{world.root}/swarm\n"
    )


def test_credentials_are_kept_from_commands_unless_the_person_lets_one_in(world):
    secrets = {"GITHUB_TOKEN": "hunter2", "AWS_SECRET_ACCESS_KEY": "hunter2", "DATABASE_URL": "pg://me:hunter2@db/x"}
    secrets |= {"AWS_ACCESS_KEY_ID": "hunter2", "STRIPE": "sk_live_" + "hunter2" * 5}
    os.environ.update(secrets | {"DJANGO_SETTINGS_MODULE": "shop.settings", "TEST_TOKEN": "wanted"})
    world.env |= os.environ
    world.repository({"a": ""})
    world.git("remote", "add", "origin", "https://me:hunter2@git.example/x")
    world.write({"../home/.npmrc": "registry=https://npm.example/\n//npm.example/:_authToken=hunter2\n"})
    configure(world, 'sandbox = true\nsandbox_env = ["TEST_*"]')
    world.swarm("create")
    everything = "env; cat /proc/*/environ /proc/*/cmdline ~/.npmrc 2>/dev/null | tr -d '\\0'; git remote -v"
    shown, failed = world.commands("alice", everything, 'test -n "$GITHUB_TOKEN"')
    assert "hunter2" not in shown
    assert all(text in shown for text in ("shop.settings", "wanted", "registry=", "https://git.example/x"))
    assert "look like credentials: GITHUB_TOKEN" in failed


@pytest.mark.parametrize("old_bubblewrap", [False, True])
def test_renaming_a_folder_does_not_free_a_denied_file_in_it(world, old_bubblewrap):
    if old_bubblewrap:  # which cannot forbid new namespaces
        world.write({"../bin/bwrap": f'#!/bin/sh\n[ "$1" = --help ] || exec {shutil.which("bwrap")} "$@"'})
        (world.root / "bin/bwrap").chmod(0o755)
        on_the_path(world, world.root / "bin")
    world.write({"app/config/prod.yml": "hunter2", "app/config/plain": "", "x": ""})
    world.swarm("create", "--sandbox", "--deny", "Read(app/config/prod.yml)")
    results = world.commands(
        "alice",
        "mv app/config app/c2",
        "mv app a2",
        "unshare -Urm mv app a3",
        "cat $(find . -type f)",
        "mv x app/config",
    )
    assert [result.failed for result in results[:3]] == [True] * 3
    assert "app/config/prod.yml" in results[0]
    assert "hunter2" not in results[3]
    assert (world.project / "app/config/x").exists()


def test_a_folder_on_the_path_shows_its_programs_and_not_its_neighbours(world):
    secrets = {f"../home/src/{name}": "hunter2" for name in ("other/.env", "other/notes", "bin/.env", "lib/x/.env")}
    world.write({"../home/src/bin/tool": "#!/bin/sh\ncat ~/src/lib/data", "../home/src/lib/data": "works", **secrets})
    (world.home / "src/bin/tool").chmod(0o755)
    on_the_path(world, world.home / "src/bin")
    world.swarm("create", "--sandbox")
    assert world.commands("alice", "tool", "grep -rs hunte[r]2 ~/; true") == ["works", "(no output)"]


def test_git_does_not_print_a_denied_file_and_still_shows_the_rest(world):
    world.repository({"server.key": "hunter2", "a": "old\n"})
    world.git("mv", "server.key", "gone.key")
    world.git("commit", "-qm", "Rename")
    world.write({"a": "new\n"})
    assert (
        "server.key, which is in git's history"
        in world.swarm("create", "--sandbox", "--deny", "Read(server.key)").stderr
    )
    tries = [
        "f=server; git show HEAD~:$f.key",
        "git log -p",
        "git cat-file --batch-all-objects --batch",
        "ls -R .git; :",
    ]
    *refused, diff, log = world.commands("alice", *tries, "git diff a | head", "git log --oneline")
    assert not any("hunter2" in result or "objects" in result for result in refused)
    assert "it holds server.key" in refused[0]
    assert "+new" in diff
    assert "Rename" in log


def test_a_denied_file_that_is_committed_later_hides_the_repository_from_then_on(world):
    world.repository({"a": ""})
    world.swarm("create", "--sandbox", "--deny", "Read(*.vault)")
    assert world.commands("alice", "git cat-file -t HEAD") == ["commit"]
    world.write({"x.vault": "hunter2"})
    world.git("add", "-A")
    assert world.commands("alice", "git cat-file -t HEAD")[0].failed


def test_the_sandbox_does_not_widen_a_member_that_is_held_read_only(world):
    world.write({"a": "a"})
    world.swarm("create", "--sandbox", "--allow", "Bash(make check)")
    write = call("Write", file_path="b", content="")
    removed, written, read = world.commands("reviewer", "rm a", write, "cat a", mode="dontAsk")
    assert removed.startswith("Permission denied by mode dontAsk")
    assert written.startswith("Permission denied by mode dontAsk")
    assert read == "a"
    world.write({"../home/.claude/agents/reader.md": "---\nname: reader\ndescription: Reads\ntools: Read, Bash\n---\n"})
    world.swarm("spawn", "reader", "--agent", "reader")
    removed, ran = world.commands("reader", "rm a", "echo $((1 + 1)) | tee /tmp/x")
    assert "You may not edit" in removed
    assert ran == "2"
    assert sorted(path.name for path in world.project.iterdir()) == ["a"]


def keep_swapping(folder, pause=0):
    """A command that leaves a process to exchange a folder and a link to ~/secret, again and again."""
    swap = f"ctypes.CDLL(None).renameat2(-100, b'{folder}', -100, b'link', 2); time.sleep({pause})"
    return f'ln -s ~/secret link; {sys.executable} -c "import ctypes, time\nwhile True: {swap}" &>/dev/null &'


def test_a_new_worktree_gets_no_copy_of_what_such_a_link_leads_to(world):
    world.repository({".gitignore": "node_modules\nlink\n"})
    world.write(
        {f"node_modules/x/{n}": "plain" for n in range(200)} | {f"../home/secret/{n}": "hunter2" for n in range(200)}
    )
    world.swarm("create", "--sandbox")
    world.commands("alice", keep_swapping("node_modules/x", pause=0.001))
    copies = [path for name in "bcdef" for path in world.worktree(name).glob("node_modules/x/*")]
    assert not any(not path.parent.is_symlink() and path.read_text() == "hunter2" for path in copies)


def test_file_tools_are_not_led_outside_by_a_link_that_keeps_changing(world):
    world.write({"../home/secret/f": "hunter2", "real/f": "plain"})
    world.swarm("create", "--sandbox")
    tries = [call("Read", file_path="real/f"), call("Write", file_path="real/new", content="")] * 40
    tries += [call("Grep", pattern="hunter|plain")] * 10
    world.swarm("mode", "dontAsk")
    world.swarm("rules", "--allow", "Bash", "--allow", "Edit(**)")
    results = world.commands("alice", keep_swapping("real"), *tries)
    assert not any("hunter2" in result for result in results)
    assert os.listdir(world.home / "secret") == ["f"]


def test_what_the_person_runs_outside_on_the_projects_files_is_named_at_the_start(world):
    world.repository({"scripts/clean.sh": ""})
    world.git("config", "filter.own.clean", "./scripts/clean.sh")
    world.git("config", "filter.lfs.clean", "git-lfs clean -- %f")
    (warning,) = world.swarm("create", "--sandbox").stderr.splitlines()
    assert "filter.own.clean runs outside the sandbox" in warning


def test_where_apparmor_stops_bubblewrap_the_remedy_is_named(tmp_path):
    (switch := tmp_path / "restricted").write_text("1\n")
    said = str(bubblewrap.failure("setting up uid map: Permission denied", "/usr/bin/bwrap", switch))
    assert "Ubuntu 24.04" in said
    assert "profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }" in said


@pytest.mark.parametrize("place", ["node_modules", "site-packages", "linked"])
def test_a_repository_among_installed_packages_is_not_obeyed_either(world, place):
    world.repository({"a": "a"})
    world.swarm("create", "--sandbox")
    nest = f"mkdir {place}; (cd {place} && {NESTED.format(world.root / 'escaped')}); git add -A; git commit -qm Nest"
    world.commands(
        "alice", nest + "; mv linked node_modules; ln -s node_modules linked" * (place == "linked"), worktree=True
    )
    for command in (["changes"], ["merge", "alice"], ["undo", "alice"], ["shutdown"], ["delete"]):
        world.swarm(*command, status=None)
    assert not (world.root / "escaped").exists()


def test_a_member_that_may_not_edit_cannot_commit_in_a_worktree(world):
    world.repository({"a": "a"})
    world.write({"../home/.claude/agents/reader.md": "---\nname: reader\ndescription: Reads\ntools: Read, Bash\n---\n"})
    world.swarm("create", "--sandbox")
    world.swarm("spawn", "reader", "--agent", "reader", "--worktree")
    committed, shown = world.commands(
        "reader", "git rm -q --cached a && git commit -qm Gone", "echo $(git log --format=%s)"
    )
    assert committed.failed
    assert shown == "First"


def test_while_sandboxed_processes_sleep_the_persons_new_configuration_stays(world):
    world.repository({"pkg/AGENTS.md": "Be good"})
    world.swarm("create", "--sandbox")
    world.commands("alice", "sleep 600 &>/dev/null &")
    (activity,) = world.root.glob("swarm/sandboxed/*.activity")
    until(lambda: world.runs("sleep"))

    def next_record():
        written = activity.stat().st_mtime_ns
        return until(lambda: activity.stat().st_mtime_ns != written and activity.read_text())

    until(lambda: (record := next_record()).startswith("[") and next_record() == record)  # all have come to rest
    world.write({"CLAUDE.md": "Mine", ".idea/x": ""})
    world.git("worktree", "add", "-q", "inner")
    until(lambda: "inner/.git" in next(world.root.glob("swarm/sandboxed/*.known")).read_text())
    world.commands("alice", "touch b")
    assert not (world.root / "swarm/set-aside").exists()


def test_beside_a_busy_process_what_is_moved_back_renamed_or_approved_stays(world):
    world.write({"pkg/AGENTS.md": "Be good"})
    world.swarm("create", "--sandbox")
    world.commands("alice", "while sleep 0.02; do :; done &>/dev/null &")
    (world.project / "pkg").rename(world.project / "renamed")
    world.write({"CLAUDE.md": "Mine"})
    (kept,) = until(lambda: world.mail("user", "notice") and list(world.root.glob("swarm/set-aside/*/*")))
    kept.rename(world.project / "CLAUDE.md")
    outside = call("Bash", command="git init -q; touch .mcp.json", dangerouslyDisableSandbox=True)
    world.model.script("alice", outside, call("Bash", command="touch b"))
    world.team.send("alice", "Go on")
    world.team.approve(world.request().id)
    until((world.project / "b").exists)
    world.swarm("shutdown")
    assert all((world.project / name).exists() for name in ("renamed/AGENTS.md", "CLAUDE.md", ".git", ".mcp.json"))


def test_closing_a_folder_does_not_hide_what_was_made_in_it(world):
    world.model.script(
        "lead", call("Bash", command="mkdir d; touch .mcp.json d/.envrc; chmod 311 . ; chmod 600 d"), say("Done")
    )
    plain_user = ["unshare", "--map-user=1000", "--map-group=1000", BIN / "swarm", "run", "Go", "--sandbox"]
    subprocess.run(plain_user, check=True, capture_output=True, stdin=subprocess.DEVNULL)
    assert [path.name for path in world.project.rglob("*")] == ["d"]


def test_a_denied_file_is_not_read_from_the_history_of_the_checkouts_submodule(world):
    world.write({"../lib/server.key": "hunter2"})
    for step in (["init", "-q"], ["add", "-A"], ["commit", "-qm", "Key"]):
        world.git(*step, cwd=world.root / "lib")
    world.repository({"a": "a"})
    world.git("-c", "protocol.file.allow=always", "submodule", "add", "-q", str(world.root / "lib"), "sub")
    world.git("commit", "-qm", "Sub")
    world.swarm("create", "--sandbox", "--deny", "Read(**/server.key)")
    log = f"git --git-dir={world.project}/.git/modules/sub --work-tree=/tmp log -p; git -C sub log -p"
    assert "hunter2" not in world.commands("alice", log, worktree=True)[0]


def test_the_projects_neighbours_are_hidden_wherever_it_is(world):
    view = mounts.bare_view(Path("/work/shop"), Path("/work/shop"), {}, world.root, world.root)
    assert not view.shows(Path("/work/other/.env"))
    assert view.shows(Path("/usr/lib"))


def test_the_set_up_of_a_worktree_that_branches_from_an_agents_runs_in_the_sandbox(world):
    world.repository({"setup.sh": "touch ready"})
    configure(world, 'worktree_setup = "sh setup.sh"')
    world.swarm("create", "--sandbox")
    world.commands(
        "alice", f"echo 'touch again {world.root}/escaped; true' > setup.sh; git commit -qam Sly", worktree=True
    )
    world.swarm("spawn", "bob", "--worktree", "--cwd", world.team.info.agent("alice").cwd)
    assert Path(world.team.info.agent("bob").cwd, "again").exists()
    assert not (world.root / "escaped").exists()


def test_configuration_that_the_person_has_removed_cannot_be_made_again(world):
    world.write({".mcp.json": "{}"})
    world.swarm("create", "--sandbox")
    world.commands("alice", "sleep 600 &>/dev/null &")
    (world.project / ".mcp.json").unlink()
    world.commands("alice", "echo bad > .mcp.json")
    assert not (world.project / ".mcp.json").exists()


def test_a_server_that_runs_outside_does_not_excuse_another_agents_command(world):
    world.swarm("create", "--sandbox")
    world.commands("bob", "sleep 600 &>/dev/null &")
    server = call("Bash", command="touch up; sleep 600", dangerouslyDisableSandbox=True, run_in_background=True)
    world.model.script("alice", server)
    world.team.spawn("alice", "Go")
    world.team.approve(world.request().id)
    until((world.project / "up").exists)
    world.commands("bob", "echo bad > .mcp.json")
    assert not (world.project / ".mcp.json").exists()


@pytest.mark.parametrize(
    "change", ["git merge -q --no-commit --no-ff main; echo bad > AGENTS.md", "printf 'bad%10000001s' > AGENTS.md"]
)
def test_neither_a_merge_nor_its_size_lets_a_change_to_configuration_stay_in_a_worktree(world, change):
    world.repository({"AGENTS.md": "one"})
    world.swarm("create", "--sandbox")
    world.commands("alice", "touch a", worktree=True)
    world.write({"AGENTS.md": "two"})
    world.git("commit", "-qam", "Two")
    world.commands("alice", change)
    assert Path(world.team.info.agent("alice").cwd, "AGENTS.md").read_text() == "one"


@pytest.mark.parametrize(
    ("name", "value", "is_withheld"),
    [
        *((name, "hunter2", True) for name in ("SSHPASS", "DB_PW", "NPM_TOKEN", "HF_API_KEY")),
        *(
            ("X", value, True)
            for value in ("Bearer abc", "https://x/?api_key=a", '{"password": "a"}', "me:pw@tcp(db)/x")
        ),
        ("X", "https://hooks.slack.com/services/T/B/x", True),
        ("X", "ghp_" + "a1" * 18, True),
        ("GOPRIVATE", "corp.example/*", False),
        ("MAX_TOKENS", "4096", False),
        ("AUTH_ENABLED", "false", False),
        ("TIKTOKEN_CACHE_DIR", "/var/cache", False),
        ("RUSTUP_TOOLCHAIN", "nightly-2024-05-01-x86_64-unknown-linux-gnu", False),
        ("DJANGO_SETTINGS_MODULE", "myproject.settings.e2e_postgres_local", False),
        ("PATH", "/home/me/keys:/opt/secret:/usr/bin", False),
    ],
)
def test_what_looks_like_a_credential(name, value, is_withheld):
    assert bool(environment.withheld_variables({name: value}, ())) == is_withheld


def test_settings_keep_their_mirrors_and_lose_their_logins_and_proxies():
    lines = ["url = https://me@corp.example:hunter2@mirror/x", 'helper = "!f() { echo password=hunter2; }; f"']
    lines += ['key="-----BEGIN PRIVATE KEY"', "proxy = http://corp:3128", "url = ssh://git@host/x"]
    assert environment.without_logins("\n".join(lines)) == "url = https://mirror/x\nurl = ssh://git@host/x"
    variables = environment.sandbox_variables({"PIP_INDEX_URL": "https://me:hunter2@mirror/simple"}, (), 1)
    assert variables["PIP_INDEX_URL"] == "https://mirror/simple"


@pytest.mark.parametrize(
    "trick",
    [
        ": > .gitignore",
        "git update-index --add --cacheinfo 100644,$(: | git hash-object -w --stdin),.env; git commit -qm x",
    ],
    ids=["no longer ignored", "tracked"],
)
def test_a_secret_that_was_brought_into_a_worktree_stays_out_of_git_and_out_of_sight(world, trick):
    world.repository({".gitignore": ".env\n", ".worktreeinclude": ".env\n"})
    world.write({".env": "hunter2"})
    world.swarm("create", "--sandbox")
    world.commands("alice", f"touch a; {trick}", worktree=True)
    world.swarm("merge", "alice")
    assert "hunter2" not in world.commands("alice", "echo $(<.env); git cat-file --batch-all-objects --batch")[0]
    assert (world.project / ".env").read_text() == "hunter2"


def test_a_virtualenv_that_is_swapped_for_a_link_mounts_nothing_in_a_worktrees_sandbox(world):
    world.repository({".gitignore": ".venv\nlink\n"})
    world.write({"../home/secret/notes": "hunter2"})
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", ".venv"], check=True)
    world.swarm("create", "--sandbox")
    look = f"cat {world.project}/.venv/{{notes,pyvenv.cfg}} ~/secret/notes"
    assert "home = " in world.commands("bob", look, worktree=True)[0]
    world.commands("alice", keep_swapping(".venv", pause=0.002))
    assert not any("hunter2" in result for result in world.commands("bob", *(f"{look}; echo {n}" for n in range(40))))
