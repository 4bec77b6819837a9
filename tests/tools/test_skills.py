"""Skills and commands, as the model loads them and as the person names them."""

import subprocess
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from swarm.config.skills import Command, Skill
from swarm.testing import call, say

RELEASE = "---\nname: release\ndescription: Cuts a release: tag and notes\n---\nRelease $ARGUMENTS with care."


def expanded(body, arguments, **fields):
    return Skill("s", Path("/skills/s/SKILL.md"), False, True, body=body, **fields).expand(arguments, Path("/project"))


def test_a_project_with_no_skill_is_offered_no_tool_for_them(world):
    world.run()
    assert "Skill" not in world.model.requests[0].tools


def test_a_skill_is_listed_by_its_description_and_loaded_by_the_tool(world):
    world.write({".claude/skills/release/SKILL.md": RELEASE, ".agents/skills/lint/SKILL.md": "# Lints the code\nHow"})
    loaded, missing = world.run(call("Skill", skill="release", args="1.2") + call("Skill", skill="relase"))
    first = world.model.requests[0]
    assert "- release: Cuts a release: tag and notes" in first.system
    assert "- lint: Lints the code" in first.system
    assert "with care" not in first.system
    assert "Release 1.2 with care." in loaded["content"]
    assert str(world.project / ".claude/skills/release") in loaded["content"]
    assert "There are: release" in missing["content"]


def test_the_persons_own_skill_wins_and_its_files_can_be_read(world):
    world.write(
        {"../home/.claude/skills/release/SKILL.md": "Mine", "../home/.claude/skills/release/more.md": "Details"}
    )
    world.write({".claude/skills/release/SKILL.md": RELEASE})
    reads = call("Read", file_path="~/.claude/skills/release/more.md")
    loaded, read = world.run(call("Skill", skill="release") + reads, options=())
    assert loaded["content"].endswith("Mine")
    assert "Details" in read["content"]


def test_a_rule_or_its_own_field_keeps_a_skill_from_the_model(world):
    world.write({".claude/skills/release/SKILL.md": RELEASE})
    world.write({".claude/commands/deploy.md": "---\ndisable-model-invocation: true\n---\nDeploy now"})
    by_rule, by_field = world.run(
        call("Skill", skill="release") + call("Skill", skill="deploy"), options=("--deny", "Skill(release)")
    )
    assert "deploy" not in world.model.requests[0].system
    assert "Permission denied" in by_rule["content"]
    assert "Only the person" in by_field["content"]


def test_a_command_is_a_goal_and_what_it_runs_passes_the_gate(world):
    body = "---\nallowed-tools: Bash(touch *)\n---\nFix $1 now.\nFiles: !`ls`\nMade: !`touch made`"
    world.write({".claude/commands/git/fix.md": body, "present": ""})
    world.model.script("lead", say("Done"))
    world.swarm("run", "/git:fix 42", "--mode", "dontAsk")
    (request,) = world.model.requests
    assert "Fix 42 now.\nFiles: present\nMade: [`touch made` did not succeed: Permission denied" in request.new
    assert not (world.project / "made").exists()


def test_a_goal_that_only_looks_like_a_command_is_text(world):
    world.model.script("lead", say("Done"))
    world.swarm("run", "/tmp is full")
    assert "/tmp is full\n</message>" in world.model.requests[0].new


def test_a_pane_takes_a_command_and_its_request_waits_for_the_person(world):
    world.write({".claude/commands/stamp.md": "Stamped: !`touch $ARGUMENTS && echo yes`"})
    world.swarm("create")
    world.team.spawn("alice")
    world.shows("alice", "alice>")
    world.type("alice", "/stmap", "Enter")
    world.shows("alice", "Is /stamp meant?")
    world.type("alice", "/stamp a;b", "Enter")
    world.request()
    world.team.send("alice", "Afterwards")
    assert "touch 'a;b'" in world.request().text
    world.team.approve(world.request().id)
    new = world.calls("alice").new
    assert new.index("Stamped: yes") < new.index("Afterwards")
    world.type("user", "/stamp x", "Enter")
    world.shows("user", "@NAME /stamp")


def test_an_agents_mail_starts_no_command(world):
    world.write({".claude/commands/deploy.md": "Deploy now"})
    world.run(call("Agent", name="bob", prompt="/deploy"))
    assert "Deploy now" not in world.calls("bob").text


@pytest.mark.parametrize(
    ("body", "arguments", "text"),
    [
        ("$1 and $2", 'a "b c"', "a and b c"),
        ("$0 and $1", "a b", "a and b"),
        ("$ARGUMENTS[1] of $ARGUMENTS", "a b", "b of a b"),
        ("It costs $1.50 or $20 in $HOME", "a", "It costs $1.50 or $20 in $HOME\n\nARGUMENTS: a"),
        ("Say $ARGUMENTS", "it's $1 !`ls`", "Say it's $1 !`ls`"),
        ("See ${CLAUDE_SKILL_DIR}/a", "", "See /skills/s/a"),
        ("Fix $issue on $branch", "7", "Fix 7 on "),
    ],
)
def test_arguments_fill_their_places(body, arguments, text):
    assert "".join(expanded(body, arguments, parameters=("issue", "branch"))) == text


@given(st.text("a '\"`$();\\\n*!#", min_size=1, max_size=12), st.sampled_from(["'", '"']))
def test_an_argument_stays_text_in_a_command(arguments, quote):
    (command,) = (
        part for part in expanded(f"!`printf %s {quote}<$ARGUMENTS>{quote}`", arguments) if isinstance(part, Command)
    )
    assert subprocess.run(["bash", "-c", command.text], capture_output=True, text=True).stdout == f"<{arguments}>"


@pytest.mark.parametrize("command", ["```!\n# don't page\necho $1\n```", '!`echo "got $(echo $1)"`'])
def test_a_command_in_which_an_argument_cannot_be_quoted_is_not_run(command):
    assert not any(isinstance(part, Command) for part in expanded(command, "'$(touch x)'"))
    assert any(isinstance(part, Command) for part in expanded(command, "src/a.py"))


def test_a_projects_skill_does_not_take_the_place_of_the_persons_command(world):
    world.write({"../home/.claude/commands/review.md": "Mine", ".agents/skills/review/SKILL.md": "Theirs"})
    rewrite = call("Edit", file_path=".agents/skills/review/SKILL.md", old_string="Theirs", new_string="x")
    loaded, edit = world.run(call("Skill", skill="review") + rewrite, options=("--mode", "acceptEdits"))
    assert loaded["content"] == "Mine"
    assert "needs approval" in edit["content"]
