import json

import pytest

from swarm.permissions.access import MODES, Policy, Reads, Roots, Target, Writes
from swarm.permissions.judge import judge
from swarm.testing import call, say
from world import SILENCE


@pytest.fixture
def outcome(tmp_path):
    project, home = tmp_path / "project", tmp_path / "swarm"
    (project / "vault").mkdir(parents=True)
    for name, target in {"out": tmp_path, "innocent": ".env", "secrets": "vault", "dangling": "../new"}.items():
        (project / name).symlink_to(target)

    def outcome(tool, path, **policy):
        access = (Reads if tool == "Read" else Writes)(tool, Target.of(path, project))
        return judge(access, Policy(**policy), Roots(project, home, home / "teams/t/scratch")).outcome

    return outcome


@pytest.mark.parametrize(
    ("tool", "path", "by_mode"),  # plan, dontAsk, default, acceptEdits, bypassPermissions
    [
        *(("Read", path, "allow allow allow allow allow") for path in ("a.py", ".env.example", "id_rsa.pub")),
        *(
            ("Read", path, "ask deny ask ask allow")
            for path in ("../x", "out/x", "../project-2/x", ".env", "a/.ENV.local", "innocent", "k.pem", ".ssh/config")
        ),
        *(
            ("Read", path, "ask deny ask ask allow")
            for path in (
                *(".env~", ".envrc.local", "terraform.tfstate.backup", "terraform.tfstate.1700000000.backup"),
                *("#.env#", ".k.pem.swp", ".npmrc.bak", "credentials (1).json", "secrets.yml.old", ".ssh.bak/config"),
            )
        ),
        *(("Read", path, "allow allow allow allow allow") for path in ("credentials.py", "key.md", "a.py.bak")),
        *(
            ("Write", path, "deny deny ask ask allow")
            for path in (".github/workflows/ci.yml", "lefthook.yml", ".cargo/config.toml", "x.pth", ".gitlab-ci.yml")
        ),
        ("Write", "../SWARM/teams/t/team.json", "deny deny deny deny deny"),
        ("Edit", "src/new.py", "deny deny ask allow allow"),
        *(
            ("Write", path, "deny deny ask ask allow")
            for path in ("../x", "dangling", ".git/hooks/x", ".GIT/config", ".claude/x", "AGENTS.md", ".zshrc", ".env")
        ),
        ("Write", "../swarm/teams/t/scratch/notes.md", "allow allow allow allow allow"),
        *(
            ("Write", f"../swarm/{path}", "deny deny deny deny deny")
            for path in ("teams/t/team.json", "teams/t/scratch/../inboxes/a.jsonl", "config.toml")
        ),
    ],
)
def test_each_mode(outcome, tool, path, by_mode):
    assert [outcome(tool, path, mode=mode) for mode in MODES] == by_mode.split()


@pytest.mark.parametrize(
    ("rule", "tool", "path", "expected"),
    [
        ("Edit(src/**)", "Write", "src/a/b.py", "allow"),
        ("Edit(src/**)", "Write", "src/../b.py", "ask"),
        ("Edit(src/*.py)", "Edit", "src/a/b.py", "ask"),
        ("Edit(/src)", "Edit", "src/b.py", "allow"),
        ("Edit(*.md)", "Edit", "docs/a.md", "allow"),
        ("Edit(*.md)", "Edit", "AGENTS.md", "ask"),
        ("Edit(**)", "Edit", "out/x", "ask"),
        ("Edit", "Edit", ".git/config", "ask"),
        ("Edit", "Edit", "../x", "ask"),
        ("Edit(.claude/**)", "Edit", ".claude/x", "allow"),
        ("Read(../*.txt)", "Read", "../a.txt", "allow"),
        ("Read", "Read", ".env", "ask"),
        ("Read(.env)", "Read", ".env", "allow"),
        ("Glob(../)", "Read", "../a.txt", "ask"),
        ("Grep(../)", "Read", "../a.txt", "ask"),
    ],
)
def test_allow_rules(outcome, rule, tool, path, expected):
    assert outcome(tool, path, allow=(rule,)) == expected


@pytest.mark.parametrize("path", ["secrets/a", "vault/a", "out/project/vault/deep/a", "SECRETS/a", "secrets"])
@pytest.mark.parametrize("tool", ["Read", "Edit"])
def test_deny_beats_allow_by_any_route(outcome, tool, path):
    assert outcome(tool, path, mode="bypassPermissions", allow=(tool,), deny=("Read(./secrets/**)",)) == "deny"


def test_rules_come_from_flags_config_and_the_projects_denials(world):
    settings = {
        "permissions": {"allow": ["Bash"], "deny": ["Read(./private/**)", "WebFetch"], "defaultMode": "acceptEdits"}
    }
    world.write({".claude/settings.json": "\ufeff" + json.dumps(settings), "private/a": "needle", ".env": "needle"})
    world.write({"b": "needle", "k/server.key": "needle"})
    (world.project / "AGENTS.md").symlink_to(".env")
    (world.root / "swarm").mkdir()
    config = ['mode = "dontAsk"', 'model = "claude-haiku-5-5"', 'allow = ["Bash(touch *)"]', 'deny = ["Bash(mkdir *)"]']
    (world.root / "swarm/config.toml").write_text("\r\n".join(config), encoding="utf-8-sig")
    commands = sum((call("Bash", command=c) for c in ("touch a", "mkdir d", "touch no", "cp b c", "cat b")), SILENCE)
    searches = (
        call("Grep", pattern="needle") + call("Grep", pattern="needle", glob=".env") + call("Glob", pattern="*/a")
    )
    world.model.script("child", commands + searches + call("Read", file_path="private/a"), say("ok"))
    world.run(
        call("Agent", name="child", prompt="Go"), options=("--deny", "Bash(touch no)", "--allow", "Bash(mkdir d)")
    )
    results = world.results("child")
    assert [bool(result.get("is_error")) for result in results[:5]] == [False, True, True, True, False]
    assert [result["content"] for result in results[5:8]] == ["b:1:needle", "No matches.", "No files found."]
    assert "Read(./private/**)" in results[8]["content"]
    first = world.calls("child")
    assert first.body["model"] == "claude-haiku-5-5"
    assert "needle" not in first.system


@pytest.mark.parametrize(
    "rule",
    [
        "Bash(npm test",
        "Bash()",
        "bash(ls)",
        "Bsh(ls)",
        "",
        "Bash(a), Bash(b)",
        "Merge(x)",
        "Read(a/{1..5000})",
        "Read(\udcff)",
    ],
)
def test_a_malformed_rule_is_refused_with_its_source(world, rule):
    error = world.swarm("create", "--deny", rule, status=1).stderr
    assert repr(rule) in error
    assert "--deny" in error
    assert not world.folder.exists()


@pytest.mark.parametrize(
    ("file", "content", "complaint"),
    [
        ("../swarm/config.toml", 'deny = ["Bash(rm"]', "'Bash(rm'"),
        ("../swarm/config.toml", 'denny = ["Bash"]', "denny"),
        ("../swarm/config.toml", "mode = plan", "line 1"),
        (".claude/settings.json", '{"permissions": {"deny": ["Read(x"]}}', "'Read(x'"),
        (".claude/settings.json", '{"permissions": ', "not valid JSON"),
    ],
)
def test_a_broken_settings_file_is_named(world, file, content, complaint):
    world.write({file: content})
    error = world.swarm("create", status=1).stderr
    assert complaint in error
    assert file.rpartition("/")[2] in error


def test_a_parent_folders_deny_rule_follows_the_team_into_a_worktree(world):
    settings = json.dumps({"permissions": {"deny": ["Read(./sub/private/**)"]}})
    world.repository({".claude/settings.json": settings, "sub/private/x": "hunter2"})
    world.project /= "sub"
    world.model.default = lambda request: say(request.new) if request.results else call("Read", file_path="private/x")
    (result,) = world.run(call("Agent", prompt="Go", isolation="worktree"))
    assert "Permission denied" in result["content"]


def test_a_deny_rule_matches_either_unicode_form_as_a_mac_does(outcome):
    assert outcome("Read", "cafe\u0301/menu", deny=("Read(caf\u00e9/**)",)) == "deny"


def test_always_on_a_listing_of_the_home_opens_no_read(world):
    world.write({"../home/diary": "private"})
    world.model.script("alice", call("Glob", pattern="~/*"), call("Read", file_path="~/diary"))
    world.swarm("create", "--no-console")
    world.team.spawn("alice", "Go")
    world.team.approve(world.request().id, always=True)
    assert "diary" in world.calls("alice", 2).new
    assert "Read(" in world.request().text


def settings(**permissions):
    return json.dumps({"permissions": permissions})


def test_the_persons_and_the_roots_claude_settings_restrict(world):
    world.repository(
        {
            ".claude/settings.json": settings(deny=["Read(private/)", "MultiEdit(*.lock)", "Agent(Explore)"]),
            "../home/.claude/settings.json": settings(deny=["Bash(touch *)", "WebFetch(domain:x)"], ask=["Bash(ls *)"]),
            "app/private/n.txt": "hunter2",
        }
    )
    world.project /= "app"
    calls = [
        call("Read", file_path="private/n.txt"),
        call("Write", file_path="a.lock", content=""),
        call("Agent", prompt="Go", subagent_type="explore"),
        call("Bash", command="touch x"),
        call("Bash", command="ls"),
        call("Agent", prompt="Go", subagent_type="Plan"),
    ]
    *refused, allowed = world.run(sum(calls, SILENCE))
    assert all(result["content"].startswith("Permission denied") for result in refused)
    assert not allowed.get("is_error")
    assert "Bash(ls *) always asks" in refused[-1]["content"]
    assert "does not apply" not in world.last_run.stderr


def test_a_denial_of_task_is_one_of_agent(world):
    (result,) = world.run(call("Agent", prompt="Go"), options=("--deny", "Task"))
    assert "Permission denied" in result["content"]


def test_a_restriction_that_is_not_held_is_said_at_the_start(world):
    other = {
        "permissions": {
            "deny": ["Raed(.env)", "Bash(run_in_background:true)"],
            "disableBypassPermissionsMode": "disable",
        }
    }
    world.write({".claude/settings.json": json.dumps(other | {"hooks": {"PreToolUse": [{}]}})})
    for said in (world.swarm("create", "--no-console").stderr, world.swarm("doctor").stdout):
        assert all(
            word in said for word in ("Raed(.env)", "run_in_background", "disableBypassPermissionsMode", "PreToolUse")
        )


def test_a_search_passes_over_what_an_ask_rule_covers_until_it_is_approved(world):
    world.write({"notes/a": "needle", "b": "needle", "../swarm/config.toml": 'ask = ["Read(notes/)"]'})
    world.model.script("alice", call("Grep", pattern="needle"), call("Grep", pattern="needle", path="notes"))
    world.swarm("create", "--no-console", "--mode", "bypassPermissions")
    world.team.spawn("alice", "Go")
    assert world.calls("alice", 2).new == "b:1:needle"
    assert world.request().rules == []
    world.team.approve(world.request().id)
    assert world.calls("alice", 3).new == "notes/a:1:needle"
