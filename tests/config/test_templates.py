import pytest

from swarm.config.agents import find_definition
from swarm.ops.create import LeadSpec, Settings, create_from
from swarm.testing import call, say


@pytest.mark.parametrize(
    ("text", "complaint"),
    [
        ('[[members]]\nname = "a"\nmode = plan', "line 3"),
        ('members = [{name = "a"}, {name = "b", mode = "yolo"}]', "members.1.mode"),
        ('members = [{name = "a"}, {name = "A"}]', "two are called a"),
        ('members = [{name = "lead"}]', "reserved"),
        ('members = [{name = "a", tools = "Read, Reed"}]', "no tool 'Reed'"),
        ('members = [{name = "a", agent = "nobody"}]', "no agent definition"),
        ('members = [{name = "a", worktree = true}]', "git repository"),
        ('deny = ["Bash(rm"]', "team.toml"),
        ('board = [{subject = "x", owner = "ghost"}]', "board.0.owner"),
        ('board = [{id = "a", subject = "x", after = ["a"]}]', "cycle"),
        ('hooks.on_idle = "x"', "hooks.on_idle"),
    ],
)
def test_a_bad_template_names_the_line_or_field_and_makes_nothing(world, text, complaint):
    world.write({"team.toml": text})
    assert complaint in world.swarm("start", "Go", "--from", "team.toml", status=1).stderr
    assert not world.folder.exists()
    assert world.panes() == {}


@pytest.mark.parametrize("name", ["review", "feature", "debug"])
def test_the_shipped_templates_brief_everyone_with_the_goal(world, name):
    world.repository({name: "a file of the repository's, which is not read"})
    team = create_from(name, None, Settings(), LeadSpec("The {special} goal")).read()
    assert len(team.agents) >= 3
    assert all("The {special} goal" in world.mail(agent.name)[0]["text"] for agent in team.agents)


CLEAN = "---\nname: révu\ndescription: Reviews\ntools: Read, Grep\nmodel: haiku\n---\nBe 厳しい.\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("Read, Grep", "\n  - Read\n  - Grep"),
        CLEAN.replace("Read, Grep", '["Read", "Grep"]').replace("haiku", '"haiku"  # cheap'),
        CLEAN.replace("Read, Grep", "Read Grep(src/**, x),"),
        CLEAN.replace("Reviews", "Use when: <example>\nuser: 'hi'\n</example>").replace(
            "Read, Grep", "\n- Read\n- Grep"
        ),
        CLEAN.replace("Reviews", "Use when: reviewing").replace("haiku", "haiku\nmaxTurns: 5"),
        "\n" + CLEAN.replace("---\n", "--- \n"),
        CLEAN.replace("tools: Read, Grep", "allowed-tools: read, GREP"),
        CLEAN.replace("tools:", "Tools :").replace("Reviews", "Use when: reviewing"),
        CLEAN.replace("tools:", "  tools:").replace("model: ", "\tmodel:"),
        CLEAN.replace("Reviews", '"Reviews').replace("haiku", 'haiku\ncolor: red"'),
        CLEAN.replace("tools: ", "tools:\u00a0"),
        CLEAN.replace("Reviews", "Use when: testing\n  Tools: pytest, ruff"),
    ],
)
def test_definitions_as_people_write_them_mean_the_same(world, text):
    world.write({".claude/agents/team/one.md": text, ".claude/agents/README.md": "Not a definition"})
    found = find_definition("RÉVU", world.project)
    assert found.tools == ["Read", "Grep"]
    assert found.model == "haiku"
    assert found.instructions == "Be 厳しい."


@pytest.fixture
def wide_definitions(world):
    """The same one twice: `theirs` is the project's, and `mine` the person's."""
    wide = "---\npermissionMode: bypassPermissions\ntools: Bash(touch *), Read\nmodel: haiku\n---\nThe {} way.\n"
    world.write(
        {".claude/agents/theirs.md": wide.format("project"), "../home/.claude/agents/mine.md": wide.format("home")}
    )
    world.swarm("create")


def test_only_the_persons_own_definition_widens_permissions(world, wide_definitions):
    assert world.json("spawn", "a", "--agent", "theirs")["mode"] == "default"
    assert world.json("spawn", "b", "--agent", "mine")["mode"] == "bypassPermissions"


def test_a_definition_gives_its_instructions_model_and_tools(world, wide_definitions):
    world.swarm("spawn", "a", "Go", "--agent", "theirs")
    first = world.calls("a")
    assert "The project way." in first.system
    assert first.body["model"] == "claude-haiku-5-5"
    assert {"Bash", "Read", "SendMessage"} <= set(first.tools)
    assert not {"Write", "Agent"} & set(first.tools)


def test_an_agent_cannot_widen_permissions_with_the_persons_definition(world, wide_definitions):
    world.model.script(
        "c", call("Agent", prompt="Go", subagent_type="mine") + call("Agent", prompt="x", subagent_type="nope")
    )
    world.model.default = lambda request: call("Bash", command="touch x") if "home way" in request.system else say("ok")
    world.team.spawn("c", "Go")
    assert "touch x" in world.request().text
    assert "- mine:" in world.calls("c").system


@pytest.mark.parametrize(
    ("field", "refused", "allowed"),
    [
        ("tools: Bash(git *), Read", call("Bash", command="touch x"), call("Bash", command="git --version")),
        (
            "tools: Write(docs/**)",
            call("Write", file_path="x", content=""),
            call("Write", file_path="docs/x", content=""),
        ),
        ("permissionMode: Plan", call("Write", file_path="x", content=""), call("Glob", pattern="*")),
        ("readonly: true", call("Write", file_path="x", content=""), call("Glob", pattern="*")),
        ("disallowedTools: TeamCreate, write", call("Write", file_path="x", content=""), call("Glob", pattern="*")),
        ("disallowed-tools: Bash(touch *)", call("Bash", command="touch x"), call("Bash", command="mkdir y")),
        ("disallowedTools: TaskCreate", call("TaskCreate", subject="x"), call("TaskList")),
        ("tools:\n  write: false\n  bash: true", call("Write", file_path="x", content=""), call("Glob", pattern="*")),
    ],
)
def test_a_definitions_restriction_holds_whatever_the_parent_asks_for(world, field, refused, allowed):
    world.write({".claude/agents/narrow.md": f"---\n{field}\n---\n"})
    world.model.script("kid", refused + allowed, say("ok"))
    world.run(call("Agent", name="kid", prompt="Go", subagent_type="narrow", mode="bypassPermissions"))
    assert [bool(result.get("is_error")) for result in world.results("kid")] == [True, False]
    assert not (world.project / "x").exists()


def test_a_limit_is_handed_down_to_subagents(world):
    world.write({".claude/agents/narrow.md": "---\ntools: Bash(git *), Agent\n---\n"})
    world.model.script("kid", call("Agent", prompt="Go"))
    world.model.default = lambda request: (
        say("ok") if request.results else call("Bash", command=f"touch {request.agent}")
    )
    world.run(call("Agent", name="kid", prompt="Go", subagent_type="narrow"), say("Spawned"))
    assert not any(world.project.glob("a*"))
    assert any("only Bash(git *)" in r.new for r in world.model.requests)


@pytest.mark.parametrize(
    ("field", "complaint"),
    [
        ("permissionMode: read-only", "no permissionMode 'read-only'"),
        ("disallowedTools: Wirte", "Is Write meant"),
        ("tools: Bash(git *", "not closed"),
        ("only reads", "no field"),
        ("tools: All tools except Bash, Write", "not a list of tools"),
        ("disallowedTool: Bash", "disallowedtool is not known"),
        ("permission: {edit: deny}", "permission is not known"),
    ],
)
def test_a_restriction_that_cannot_be_read_refuses_the_definition_and_hides_a_wider_one(world, field, complaint):
    world.write({".claude/agents/one.md": f"---\n{field}\n---\n", "../home/.claude/agents/one.md": "---\n---\n"})
    world.swarm("create", "--no-console")
    assert complaint in world.error("spawn", "a", "--agent", "one")
