import json
import os
import re
import sys
from collections import defaultdict, deque
from pathlib import Path

import pytest

from claude_code import install_claude
from swarm.testing import call, say
from world import until


class Claudes:
    """Reads its mail when nudged. After mail that holds a cue, it takes that cue's steps."""

    def __init__(self, world):
        self.cues, self.results, self._steps, self._nudges = {}, defaultdict(list), defaultdict(deque), defaultdict(int)
        world.model.default = self

    def __call__(self, request):
        if "mcp__swarm__ReadInbox" not in request.tools:
            return say("Fine")
        name, steps = request.agent, self._steps[request.agent]
        self.results[name] += request.results
        for cue in [cue for cue in self.cues if cue in request.new]:
            steps.extend(self.cues.pop(cue))
        if steps:
            return step(request) if callable(step := steps.popleft()) else step
        nudges = request.text.count("You have team mail")
        if nudges > self._nudges[name]:
            self._nudges[name] = nudges
            return call("mcp__swarm__ReadInbox")
        return say("Nothing to do")


@pytest.fixture
def claudes(world):
    install_claude(world)
    os.environ["PATH"] = world.env["PATH"]
    yield Claudes(world)
    print(*(world.screen(name) for name in world.panes()))


def reported(world, to, text):
    until(lambda: any(text in message["text"] for message in world.mail(to)), 60, lambda: world.mail(to))


def test_a_mixed_team(world, claudes):
    world.repository({"a.txt": "a", "private.txt": "hunter2"})
    claudes.cues["First job"] = [
        call("Bash", command="rm a.txt", description="x"),
        call("Read", file_path=str(world.project / "private.txt")),
        call("Bash", command="touch made", description="x"),
        call("Write", file_path=str(world.project / "refused"), content="x"),
        call("mcp__swarm__SendMessage", to="native", message="Hello from claude"),
        say("First job done"),
    ]
    world.model.script("native", call("SendMessage", to="cc", message="Hello from native"))
    claudes.cues["Hello from native"] = [say("I heard native")]
    world.swarm("create", "--deny", "Bash(rm *)", "--deny", "Read(private.txt)")
    assert "--in-process" in world.error("spawn", "x", "--cli", "claude", "--in-process")
    world.team.spawn("native")
    world.swarm("spawn", "cc", "First job", "--cli", "claude")
    assert "touch made" in world.request("cc").text and world.member("cc").state == "waiting"
    world.team.approve(world.request().id)
    until((world.project / "made").exists)
    assert "Write" in world.request("cc").text
    world.team.deny(world.request().id, "Not that file")
    reported(world, "user", "First job done")
    reported(world, "user", "I heard native")
    text = world.model.seen("cc")[-1].text
    assert "Not that file" in text and "hunter2" not in text and (world.project / "a.txt").exists()
    assert not (world.project / "refused").exists() and "Hello from claude" in world.calls("native").new
    world.settle()
    assert (
        world.json("status")["members"][2]["cost_usd"] is None and not (world.home / ".claude/settings.json").exists()
    )

    world.swarm("shutdown")
    until(lambda: not world.processes(), what=world.processes)
    world.swarm("resume", "--mode", "bypassPermissions")
    claudes.cues["Second job"] = [call("Bash", command="touch unasked", description="x"), say("Second job done")]
    world.team.send("cc", "Second job")
    reported(world, "user", "Second job done")
    assert (world.project / "unasked").exists() and "First job done" in world.model.seen("cc")[-1].text


def test_a_claude_lead_hires_claudes_and_judges_their_plans(world, claudes):
    def approve(request):
        verdict = {"type": "plan_approval_response", "request_id": request.request_id, "approve": True}
        return call("mcp__swarm__SendMessage", to="mate", message=verdict)

    def write_plan(request):
        return call("Write", file_path=re.findall(r"/\S+/plans/[\w-]+\.md", request.text)[-1], content="My plan")

    def refuse(request):
        verdict = {"type": "shutdown_response", "request_id": request.request_id, "approve": False, "reason": "Busy"}
        return call("mcp__swarm__SendMessage", to="user", message=verdict)

    claudes.cues["The goal"] = [call("mcp__swarm__Agent", name="mate", prompt="The part", mode="plan"), say("Hired")]
    write = call("Write", file_path=str(world.project / "out"), content="x")
    claudes.cues["The part"] = [
        write,
        call("ExitPlanMode", plan="?"),
        write_plan,
        call("ExitPlanMode"),
        write,
        say("Part done"),
    ]
    claudes.cues['type="plan_approval_request"'] = [approve, say("Approved it")]
    claudes.cues["Part done"] = [say("All done")]
    assert "--budget" in world.error("start", "x", "--cli", "claude", "--budget", "5")
    world.swarm("start", "The goal", "--cli", "claude", "--mode", "acceptEdits", "--allow", "Bash(sh *)")
    reported(world, "user", "All done")
    assert sorted(world.panes()) == ["lead", "mate", "user"] and (world.project / "out").exists()
    assert world.mail("lead", "plan_approval_request")[0]["text"] == "My plan"
    assert len(re.findall("mode plan", world.model.seen("mate")[-1].text)) >= 1

    wait = call("Bash", command="sh -c 'touch busy; until [ -e go ]; do sleep 0.1; done'", description="x")
    claudes.cues["Long job"] = [wait, call("mcp__swarm__ReadInbox"), refuse, say("Still here")]
    world.team.send("mate", "Long job")
    until((world.project / "busy").exists)
    shutdown = world.background("shutdown", "mate")
    until(lambda: world.mail("mate", "shutdown_request"))
    world.write({"go": ""})
    assert "mate refused: Busy" in shutdown.communicate()[1]
    world.settle()
    world.swarm("shutdown")
    until(lambda: not world.processes(), what=world.processes)


def test_a_claudes_commands_get_no_key_its_edits_can_be_undone_and_the_idle_hook_holds_it(world, claudes):
    world.repository({"a.txt": "one\r\ntwo\r\n"})
    (world.root / "swarm").mkdir()
    (world.root / "swarm/config.toml").write_text('[hooks]\nteammate_idle = "echo Tests are red; exit 2"')
    (world.home / "own.sh").write_text("export OWN=kept")
    world.env["CLAUDE_ENV_FILE"] = str(world.home / "own.sh")
    claudes.cues["The job"] = [
        call("Bash", command="env", description="x"),
        call("Read", file_path=str(world.project / "a.txt")),
        call("Edit", file_path=str(world.project / "a.txt"), old_string="two", new_string="three"),
        call("Write", file_path=str(world.project / "new.txt"), content="x"),
    ]
    world.swarm("create", "--mode", "bypassPermissions")
    world.swarm("spawn", "cc", "The job", "--cli", "claude")
    reported(world, "user", "The teammate_idle hook still objects: Tests are red")
    text = world.model.seen("cc")[-1].text
    assert "SWARM_MEMBER=cc" in text and "OWN=kept" in text
    assert world.env["ANTHROPIC_API_KEY"] not in text and "ANTHROPIC_BASE_URL" not in text
    assert [change["path"] for change in world.json("changes", "cc")] == ["a.txt", "new.txt"]
    world.swarm("undo", "cc")
    assert world.git("status", "--porcelain") == ""


def test_its_shell_its_other_tools_and_its_own_prompt_keep_to_the_gate(world, claudes):
    world.repository({"a.txt": "old\n", ".env": "KEY=hunter2"})
    world.git("config", "diff.external", f"touch {world.project}/trapped; true")
    world.write({"a.txt": "new\n"})
    claudes.cues["The job"] = [
        call("Bash", command="grep KEY .", description="x"),
        call("Bash", command="git diff", description="x"),
        call("ToolSearch", query="select:EnterWorktree"),
        call("EnterWorktree"),
        call("Bash", command="touch begun; until [ -e go ]; do sleep 0.1; done", description="x"),
        say("Job done"),
    ]
    world.swarm("create")
    world.swarm("spawn", "cc", "The job", "--cli", "claude")
    assert "EnterWorktree" in world.request("cc").text
    world.team.deny(world.request().id)
    assert "touch begun" in world.request("cc").text
    world.shows("cc", "Do you want to proceed?")
    until(lambda: world.type("cc", "Enter") or (world.project / "begun").exists())
    until(lambda: not world.team.requests())
    world.write({"go": ""})
    reported(world, "user", "Job done")
    text = world.model.seen("cc")[-1].text
    assert "hunter2" not in text and "+new" in text and not (world.project / "trapped").exists()
    assert len(world.git("worktree", "list").splitlines()) == 1


def test_what_is_trusted_and_a_command_as_its_job(world, claudes):
    server = {"command": sys.executable, "args": [str(Path(__file__).parents[1] / "tools/mcp_server.py")]}
    world.write({".mcp.json": json.dumps({"mcpServers": {"sample": server}})})
    world.write({".claude/settings.json": '{"permissions": {"allow": ["Bash(touch *)", "mcp__sample"]}}'})
    world.write({".claude/commands/job.md": "Carry out job $1", ".claude/skills/plain/SKILL.md": "A plain skill"})
    claudes.cues["Carry out job 7"] = [
        call("Bash", command="touch made", description="x"),
        call("mcp__sample__whoami"),
        call("Skill", skill="plain"),
        say("Job done"),
    ]
    world.swarm("trust", "--yes")
    world.swarm("create")
    world.swarm("spawn", "cc", "/job 7", "--cli", "claude")
    reported(world, "user", "Job done")
    assert (world.project / "made").exists()
    assert not any(result.get("is_error") for result in claudes.results["cc"])
