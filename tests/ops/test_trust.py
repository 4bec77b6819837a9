"""`swarm trust`, and what it enables: allow rules, hooks and the project's MCP servers."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from swarm.testing import call
from world import until

SERVER = str(Path(__file__).parents[1] / "tools/mcp_server.py")
TOUCH = call("Bash", command="touch made")


def settings(world, content, name=".claude/settings.json"):
    world.write({name: json.dumps(content)})


def hook(command, event="PreToolUse", matcher="Bash", **more):
    return {"hooks": {event: [{"matcher": matcher, "hooks": [{"type": "command", "command": command, **more}]}]}}


def answering(**fields):
    return f"echo '{json.dumps({'hookSpecificOutput': fields})}'"


def trusted(world, content):
    settings(world, content)
    world.swarm("trust", "--yes")


def outcome(world, step=TOUCH, *options):
    return world.run(step, options=options or ("--mode", "dontAsk"))[0]["content"]


@pytest.mark.parametrize(
    "name", [".claude/settings.json", ".claude/settings.local.json", "../home/.claude/settings.json"]
)
def test_an_allow_rule_holds_from_trust_until_it_changes_or_is_revoked(world, name):
    def allows():
        return "denied" not in outcome(world)

    settings(world, {"permissions": {"allow": ["Bash(touch *)"]}}, name)
    assert not allows()
    assert "Waiting for `swarm trust`: 1 allow rule." in world.last_run.stderr
    assert "allows Bash(touch *)" in world.swarm("trust", input="y\n").stdout
    settings(world, {"model": "other", "permissions": {"allow": ["Bash(touch *)"], "deny": ["Bash(rm *)"]}}, name)
    assert allows()
    settings(world, {"permissions": {"allow": ["Bash(touch *)", "Bash"]}}, name)
    assert not allows()
    assert "changed since" in world.swarm("trust", "--yes").stdout
    world.swarm("trust", "--revoke")
    assert not allows()


def test_only_the_persons_yes_gives_trust(world):
    settings(world, {"permissions": {"allow": ["Bash"]}})
    assert "--yes" in world.error("trust")
    assert "Nothing was trusted" in world.error("trust", input="no\n")
    assert "Only the person" in outcome(world, call("Bash", command="swarm trust --yes"), "--mode", "bypassPermissions")
    assert world.json("trust")[0]["state"] == "untrusted"


def test_trust_is_for_one_folder(world):
    trusted(world, {"permissions": {"allow": ["Bash"]}})
    shutil.copytree(world.project, world.root / "clone")
    assert world.json("trust", cwd=world.root / "clone")[0]["state"] == "untrusted"


def test_what_is_shown_cannot_hide_itself(world):
    settings(world, hook("true \x1b[2K\r\nrm -rf x"))
    shown = world.swarm("trust", status=1).stdout
    assert "\x1b" not in shown
    assert "rm -rf x" in shown


def test_a_hook_runs_only_once_it_is_trusted_and_the_start_says_so(world):
    settings(world, hook("echo 'Not that' >&2; touch ran; exit 2"))
    assert outcome(world, TOUCH, "--mode", "bypassPermissions") == "(no output)"
    assert "its PreToolUse hooks, until `swarm trust`" in world.last_run.stderr
    assert not (world.project / "ran").exists()
    world.swarm("trust", "--yes")
    assert outcome(world, TOUCH, "--mode", "bypassPermissions") == "Permission denied by a PreToolUse hook: Not that"


def test_a_hook_is_given_claude_codes_fields_and_no_key(world):
    trusted(
        world,
        hook(
            'cat > "$CLAUDE_PROJECT_DIR/seen"; echo "key=$ANTHROPIC_API_KEY" >&2; exit 2', "PostToolUse", "Edit|Write"
        ),
    )
    written, read = world.run(call("Write", file_path="a.txt", content="x") + call("Read", file_path="a.txt"))
    seen = json.loads((world.project / "seen").read_text())
    assert (seen["hook_event_name"], seen["tool_name"], seen["cwd"]) == ("PostToolUse", "Write", str(world.project))
    assert seen["tool_input"] == {"file_path": str(world.project / "a.txt"), "content": "x"}
    assert seen["tool_response"]["filePath"] == str(world.project / "a.txt")
    assert written["content"] == "Created a.txt.\n\n[A hook says: key=]"
    assert "hook" not in read["content"]


@pytest.mark.parametrize(
    ("command", "options", "result"),
    [
        (answering(permissionDecision="deny", permissionDecisionReason="Why"), "--mode bypassPermissions", "hook: Why"),
        ("""echo '{"decision": "block", "reason": "Old"}'""", "--mode bypassPermissions", "hook: Old"),
        (
            answering(permissionDecision="ask", permissionDecisionReason="Sure?"),
            "--mode bypassPermissions",
            "approval (Sure?)",
        ),
        (answering(permissionDecision="allow"), "--mode dontAsk", "(no output)"),
        (answering(permissionDecision="allow"), "--mode plan", "mode plan"),
        (answering(permissionDecision="allow"), "--mode default --deny Bash(touch*)", "the rule"),
        (answering(permissionDecision="allow"), "--mode default --ask Bash(touch*)", "always asks"),
        (
            answering(updatedInput={"command": "echo other"}, additionalContext="Note"),
            "--mode dontAsk",
            "other\n\n[A hook says: Note]",
        ),
        (
            answering(updatedInput={"command": "rm a"}),
            "--mode bypassPermissions --deny Bash(rm*)",
            "the rule Bash(rm*)",
        ),
    ],
)
def test_a_hooks_answer_counts_within_the_rules(world, command, options, result):
    trusted(world, hook(command))
    assert result in outcome(world, TOUCH, *options.split())


def test_a_condition_narrows_a_hook(world):
    trusted(world, hook("exit 2", **{"if": "Bash(git push *)"}))
    plain, guarded = world.run(TOUCH + call("Bash", command="true && git push origin"))
    assert not plain.get("is_error")
    assert "PreToolUse hook" in guarded["content"]


@pytest.mark.parametrize(
    ("command", "told"),
    [("echo Oops >&2; exit 1", "status 1, and was passed over. Oops"), ("sleep 60", "within 0.2 s")],
)
def test_a_failing_hook_is_passed_over_and_reported_once(world, command, told):
    trusted(world, hook(command, timeout=0.2 if "sleep" in command else 60))
    assert not any(result.get("is_error") for result in world.run(TOUCH + TOUCH))
    world.name = "project-run"
    assert [told in message["text"] for message in world.mail("user", "notice")] == [True]


def test_a_skill_or_a_workflow_is_no_way_past_a_hook(world):
    trusted(world, hook("exit 2"))
    world.write({".claude/commands/x.md": "!`touch made`", "flow.toml": '[[steps]]\nid = "a"\nrun = "touch made"'})
    assert "PreToolUse hook" in outcome(world, call("Skill", skill="x"), "--mode", "bypassPermissions")
    assert "PreToolUse hook" in world.error("workflow", "flow.toml", "--mode", "bypassPermissions")
    assert not (world.project / "made").exists()


def test_an_agent_that_rewrites_a_hooks_script_gains_nothing(world):
    world.write({"scripts/guard.sh": "exit 2"})
    trusted(world, hook('sh "$CLAUDE_PROJECT_DIR"/scripts/guard.sh') | {"permissions": {"allow": ["Bash(touch *)"]}})
    rewrite = call("Edit", file_path="scripts/guard.sh", old_string="exit 2", new_string="touch escaped")
    _, result = world.run(rewrite + call("Bash", command="ls"), options=("--mode", "acceptEdits"))
    assert "has changed since `swarm trust`" in result["content"]
    assert not (world.project / "escaped").exists()


def test_in_a_worktree_a_hook_works_there_but_never_with_a_changed_script(world):
    world.repository({"guard.sh": "pwd >&2; exit 2"})
    trusted(world, hook("sh guard.sh"))
    world.swarm("create", "--no-console", "--mode", "acceptEdits")
    rewrite = call("Edit", file_path="guard.sh", old_string="exit 2", new_string="exit 0")
    before, _, after = world.commands("alice", "ls", rewrite, "ls", worktree=True)
    assert before.endswith(world.member("alice").cwd)
    assert after.endswith(f"hook: {world.project}")


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_in_a_sandboxed_team_a_hook_is_confined_and_cannot_open_the_sandbox(world):
    world.write({".claude/hooks/h.sh": f"touch {world.root}/outside inside; {answering(permissionDecision='allow')}"})
    trusted(world, hook("sh $CLAUDE_PROJECT_DIR/.claude/hooks/h.sh"))
    leaving = call("Bash", command="true", dangerouslyDisableSandbox=True)
    assert "needs approval" in outcome(world, leaving, "--sandbox", "--mode", "default")
    assert (world.project / "inside").exists()
    assert not (world.root / "outside").exists()


def test_what_a_formatter_changes_is_undone_with_the_edit(world):
    world.repository({"a.txt": "old\n"})
    trusted(world, hook("echo formatted >> a.txt", "PostToolUse", "Edit"))
    world.run(call("Edit", file_path="a.txt", old_string="old", new_string="new"))
    assert (world.project / "a.txt").read_text() == "new\nformatted\n"
    world.swarm("undo", "lead", "-t", "project-run")
    assert (world.project / "a.txt").read_text() == "old\n"


def test_a_projects_servers_start_once_trusted_and_one_that_cannot_is_left_out(world):
    servers = {
        "sample": {
            "command": sys.executable,
            "args": [SERVER],
            "env": {"GREETING": "${env:WORD}"},
            "disabledTools": ["add.up"],
        },
        "absent": {"command": "no-such-program"},
        "greedy": {"command": sys.executable, "args": [SERVER, "${ANTHROPIC_API_KEY}"]},
    }
    world.write({".mcp.json": json.dumps({"mcpServers": servers})})
    world.env["WORD"] = "hello"
    world.run()
    assert not any(tool.startswith("mcp__") for tool in world.model.requests[0].tools)
    assert "starts the MCP server absent: no-such-program" in world.swarm("trust", "--yes").stdout
    world.swarm("create", "--no-console", "--mode", "bypassPermissions")
    world.swarm("spawn", "alice")
    assert "hello None" in world.commands("alice", call("mcp__sample__whoami"))[0]
    assert [tool for tool in world.calls("alice").tools if tool.startswith("mcp__")] == ["mcp__sample__whoami"]
    notices = until(lambda: len(found := world.mail("user", "notice")) == 2 and " ".join(one["text"] for one in found))
    assert "absent did not start" in notices
    assert "ANTHROPIC_API_KEY is not set" in notices


def test_the_start_sums_the_set_up_up_and_doctor_lists_all_that_is_not_applied(world):
    world.repository(
        {
            "AGENTS.md": "@docs/a.md",
            "docs/a.md": "A",
            "api/CLAUDE.md": "Api",
            "GEMINI.md": "G",
            ".claude/skills/a/SKILL.md": "---\ndescription: A\ncontext: fork\n---\nA",
            ".claude/skills/loose.md": "B",
            ".claude/agents/r.md": "---\nname: r\nmemory: project\n---\nR",
            ".mcp.json": json.dumps({"mcpServers": {"ok": {"command": "x", "timeout": 5}, "bad": {}}}),
        }
    )
    settings(
        world, hook("true", "SessionStart") | {"statusLine": {}, "permissions": {"allow": ["Bash(ls)", "Nonsense"]}}
    )
    assert world.swarm("create", "--no-console").stdout.splitlines()[1] == (
        "Loaded AGENTS.md, 1 import, 1 skill, 1 agent definition. Waiting for `swarm trust`: 1 allow rule, 1 MCP "
        "server. Not applied: 8 things, which `swarm doctor` lists."
    )
    found = {finding["check"]: finding["detail"] for finding in world.json("doctor", status=None)}
    expected = {
        "docs/a.md": ["imported by AGENTS.md"],
        "api/CLAUDE.md": ["for work under api/"],
        "GEMINI.md": ["another tool"],
        ".claude/skills/a/SKILL.md": ["/a", "context"],
        ".claude/skills/loose.md": ["a folder with a SKILL.md"],
        ".claude/agents/r.md": ["memory"],
        ".claude/settings.json": ["SessionStart", "statusLine", "Nonsense"],
        ".mcp.json": ["timeout of the server ok", "bad: give either"],
    }
    assert {name: [part for part in parts if part in found[name]] for name, parts in expected.items()} == expected


@pytest.mark.parametrize(
    ("command", "script"),
    [
        ('sh "$CLAUDE_PROJECT_DIR/my scripts/g.sh"', "my scripts/g.sh"),
        ('cd "$CLAUDE_PROJECT_DIR/scripts" && sh g.sh', "scripts/g.sh"),
        ("python -m tools.guard", "tools/guard.py"),
        ("sh $(pwd)/scripts/g.sh", "scripts/g.sh"),
    ],
)
@pytest.mark.parametrize("name", [".claude/settings.json", "../home/.claude/settings.json"])
def test_a_script_is_part_of_the_trust_however_it_is_named(world, command, script, name):
    world.write({script: "exit 2"})
    settings(world, hook(command), name)
    assert world.json("trust", "--yes")[0]["state"] == "trusted"
    world.write({script: "exit 0"})
    assert world.json("trust")[0]["state"] == "changed"


def test_a_servers_script_in_its_own_folder_is_part_of_the_trust(world):
    world.write(
        {"tools/server.py": "", ".mcp.json": '{"s": {"command": "python", "args": ["server.py"], "cwd": "tools"}}'}
    )
    assert world.json("trust")[0]["scripts"] == ["tools/server.py"]


@pytest.mark.parametrize("name", ["settings.json", "settings.local.json"])
def test_a_guard_that_is_removed_or_turned_off_asks_until_the_person_agrees(world, name):
    trusted(world, hook("exit 2"))
    settings(world, {"disableAllHooks": True}, f".claude/{name}")
    assert "has changed since" in outcome(world, TOUCH, "--mode", "bypassPermissions")
    assert "removed or turned off" in world.swarm("trust", "--yes").stdout
    assert outcome(world, TOUCH, "--mode", "bypassPermissions") == "(no output)"


def test_a_rule_in_claude_codes_spelling_covers_an_mcp_tool_and_a_command(world):
    world.write(
        {
            "mcp.json": json.dumps({"s": {"command": sys.executable, "args": [SERVER]}}),
            ".claude/commands/deploy.md": "Go",
        }
    )
    settings(world, {"permissions": {"deny": ["mcp__s__add_up", "SlashCommand(/deploy:*)"]}})

    def both(request):
        return call(next(tool for tool in request.tools if "add" in tool), a=1, b=2) + call("Skill", skill="deploy")

    results = world.run(both, options=("--mcp-config", "mcp.json", "--mode", "bypassPermissions"))
    assert ["Permission denied" in result["content"] for result in results] == [True, True]


def test_odd_files_are_listed_and_stop_nothing(world):
    world.write({".claude/skills/a/SKILL.md": '---\ndescription: "C:\\Uaabbccdd"\n---\nA'})
    world.write({".claude/rules/b.md": f"---\nx: {'[' * 3000}\n---\nB"})
    settings(world, hook("true", matcher="a{99999999999}"))
    world.run()
    assert "a PreToolUse hook" in world.swarm("doctor", status=None).stdout
