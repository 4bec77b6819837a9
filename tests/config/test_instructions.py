"""Which instructions an agent is given, and when."""

import pytest

from swarm.ops import setup
from swarm.testing import call, say
from world import until


def at_home(world, files):
    world.write({f"../home/{name}": text for name, text in files.items()})


def system_prompt(world, *options):
    world.run(options=options)
    return world.model.requests[0].system


def problems(world):
    return {
        file.name: "; ".join(file.unapplied)
        for file in setup.full_survey(setup.project_at(world.project))
        if file.unapplied
    }


def test_every_kind_of_file_is_loaded_with_the_persons_first(world):
    at_home(world, {".claude/CLAUDE.md": "Word0", ".claude/rules/a.md": "Word1"})
    names = ["AGENTS.md", "CLAUDE.md", ".claude/CLAUDE.md", "CLAUDE.local.md", ".claude/rules/deep/a.md"]
    world.write({name: f"Word{number}" for number, name in enumerate(names, 2)})
    system = system_prompt(world)
    places = [system.index(f"Word{number}") for number in range(7)]
    assert places == sorted(places)


@pytest.mark.parametrize("form", ["link", "import", "copy", "mutual"])
def test_one_text_under_two_names_is_given_once(world, form):
    world.write({"AGENTS.md": "Use tabs." + (" See @CLAUDE.md." if form == "mutual" else "")})
    if form == "link":
        (world.project / "CLAUDE.md").symlink_to("AGENTS.md")
    else:
        world.write({"CLAUDE.md": "Use tabs.\r\n" if form == "copy" else "@AGENTS.md\n"})
    assert system_prompt(world).count("Use tabs.") == 1


@pytest.mark.parametrize(
    "line",
    [
        "@docs/a b.md".replace(" ", "\\ "),
        "See @docs/c.md.",
        "- (@./docs/c.md#part)",
        "**@docs/c.md**, then",
        "[@docs/c.md](docs/c.md)",
    ],
)
def test_an_import_is_followed_as_people_write_it(world, line):
    world.write({"CLAUDE.md": line, "docs/a b.md": "@d.md", "docs/c.md": "@d.md", "docs/d.md": "Deep down"})
    assert "Deep down" in system_prompt(world)


def test_what_only_looks_like_an_import_is_text(world):
    text = "`@a.md`\n```\n@a.md\n```\n<!-- @a.md -->\nme@a.md, @alice and @scope/package"
    world.write({"CLAUDE.md": text, "a.md": "Not for the prompt"})
    assert "Not for the prompt" not in system_prompt(world)
    assert problems(world) == {}


def test_a_clone_cannot_bring_in_what_an_agent_may_not_read(world):
    at_home(world, {".ssh/id_rsa": "Secret1", "notes.md": "Secret2"})
    world.write(
        {
            ".env": "Secret3",
            "hidden/a.md": "Secret4",
            ".claude/settings.json": '{"permissions": {"deny": ["Read(hidden)"]}}',
        }
    )
    world.write({"CLAUDE.md": "@~/.ssh/id_rsa @../home/notes.md @.env @hidden/a.md @innocent.md @/dev/zero"})
    (world.project / "innocent.md").symlink_to(world.home / ".ssh/id_rsa")
    (world.project / ".claude/rules").symlink_to(world.home)
    (world.project / ".claude/skills/x").mkdir(parents=True)
    (world.project / ".claude/skills/x/SKILL.md").symlink_to(world.home / ".ssh/id_rsa")
    assert "Secret" not in system_prompt(world, "--mode", "bypassPermissions")
    assert "may hold secrets" in problems(world)["~/.ssh/id_rsa"]
    assert f"Read(/{world.home}/notes.md) would allow it" in problems(world)["~/notes.md"]


def test_a_rule_opens_an_import_and_the_persons_own_file_needs_none_but_for_a_secret(world):
    at_home(
        world,
        {
            ".claude/CLAUDE.md": "@~/mine.md @~/.ssh/id_rsa",
            "mine.md": "Mine",
            "shared.md": "Shared",
            ".ssh/id_rsa": "Secret",
        },
    )
    world.write({"CLAUDE.md": "@~/shared.md"})
    system = system_prompt(world, "--allow", "Read(~/shared.md)")
    assert "Mine" in system
    assert "Shared" in system
    assert "Secret" not in system


def test_depth_and_size_are_bounded_and_said(world):
    world.write({f"{number}.md": f"Level{number} @{number + 1}.md @0.md" for number in range(9)})
    world.write({"CLAUDE.md": "@0.md @gone.md " + " ".join(f"@big{number}.md" for number in range(6))})
    world.write({f"big{number}.md": f"{number} word" * 30_000 for number in range(6)})
    system = system_prompt(world)
    assert "Level4" in system
    assert "Level5" not in system
    assert len(system) < 420_000
    assert "more than 5 deep" in problems(world)["4.md"]
    assert "@gone.md names no file" in problems(world)["CLAUDE.md"]
    assert "first 100,000 characters" in problems(world)["big0.md"]
    assert "over the limit" in problems(world)["big5.md"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig", "cp1252"])
def test_instructions_are_read_in_the_encoding_that_they_were_saved_in(world, encoding):
    text = "Les dépendances sont gérées à la main, et le français est préféré dans les tâches."
    world.write({"CLAUDE.md": f"{text}\r\n".encode(encoding)})
    assert text in system_prompt(world)


@pytest.mark.parametrize(
    "work",
    [
        call("Read", file_path="api/v1/a.py"),
        call("Write", file_path="api/new/b.py", content=""),
        call("Bash", command="cd api && ls"),
    ],
)
def test_a_nested_file_arrives_once_when_work_first_goes_there(world, work):
    world.write(
        {
            "api/CLAUDE.md": "Api rules @more.md",
            "api/more.md": "More rules",
            "api/v1/a.py": "",
            "web/AGENTS.md": "Web rules",
        }
    )
    world.run(call("Glob", pattern="*"), work, call("Read", file_path="api/v1/a.py"))
    _, before, after, last = world.model.requests
    assert "Api rules" not in before.system + before.text
    assert "Api rules" in after.new
    assert "More rules" in after.new
    assert last.text.count("Api rules") == 1
    assert "Web rules" not in last.text


@pytest.mark.parametrize(
    "paths",
    [
        'paths:\n  - "src/**/*.{ts,tsx}"',
        "paths: src/**/*.ts, lib/**",
        "paths:\n  - **/*.ts",
        "globs: *.ts",
        'paths: ["src/"]',
        "paths: [*.py, *.ts]",
    ],
)
def test_a_rule_with_paths_arrives_for_a_file_that_it_matches(world, paths):
    world.write({".claude/rules/ts.md": f"---\n{paths}\n---\nNo any.", "src/deep/a.ts": "", "other.txt": ""})
    world.run(call("Read", file_path="other.txt"), call("Read", file_path="src/deep/a.ts"))
    assert "No any." not in world.model.requests[1].system + world.model.requests[1].text
    assert "No any." in world.model.requests[2].new


def test_a_nested_file_comes_again_after_a_compaction(world):
    world.write({"api/CLAUDE.md": "Api rules", "api/a.py": ""})
    world.swarm("create", "--no-console")
    world.commands("alice", call("Read", file_path="api/a.py"))
    world.team.compact("alice")
    until(lambda: world.model.requests[-1].wants_summary)
    world.settle()
    world.team.send("alice", "Go on")
    assert world.calls("alice", 4).text.count("Api rules") == 1


def test_a_worktree_has_its_own_files_and_the_checkouts_untracked_ones(world):
    world.repository({"CLAUDE.md": "Committed", ".gitignore": "CLAUDE.local.md\n.claude\n"})
    world.write({"CLAUDE.md": "Edited", "CLAUDE.local.md": "Personal", ".claude/rules/a.md": "Ignored rule"})
    world.write({".claude/skills/ship/SKILL.md": "Ship it", ".claude/skills/ship/more.md": "Details"})
    world.model.script("bob", call("Read", file_path=str(world.project / ".claude/skills/ship/more.md")), say("Done"))
    world.swarm("create", "--no-console")
    for name in ("alice", "bob"):
        world.team.spawn(name, "Go", worktree=True)
    system = world.calls("bob").system
    assert [word in system for word in ("Committed", "Edited", "Personal", "Ignored rule", "ship")] == [
        True,
        False,
        True,
        True,
        True,
    ]
    assert world.calls("bob").body["system"][0] == world.calls("alice").body["system"][0]
    assert "Details" in world.calls("bob", 2).new


def test_a_rule_that_is_added_later_holds_for_a_nested_files_import(world):
    world.write({"api/CLAUDE.md": "@../hr/pay.txt", "hr/pay.txt": "Salaries", "api/a": ""})
    world.swarm("create", "--no-console")
    world.commands("alice", "ls")
    world.swarm("rules", "--deny", "Read(hr/**)")
    world.commands("alice", call("Read", file_path="api/a"))
    assert "Salaries" not in world.model.requests[-1].text
