import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from swarm import SwarmError, Team


def test_folders_and_files_are_private(team):
    team.send("ben", "x")
    list(team.receive("ben"))
    for path in [team.path.parent.parent, *team.path.parent.parent.rglob("*")]:
        assert path.stat().st_mode & 0o777 == (0o700 if path.is_dir() else 0o600), path


@pytest.mark.parametrize("name", ["a", "Zoë", "李雷", "हिन्दी", "a-b_9", "x" * 40])
def test_names_of_any_script_work(team, name):
    team.join(name)
    team.send(name.upper(), "hello")
    assert [message.to for message in team.receive(name)] == [name]


@pytest.mark.parametrize("name", ["", "a b", "../x", "a.b", "x" * 41, "a\n", "#{pid}", "User", "LEAD", "all", "*"])
def test_bad_and_reserved_names_are_refused(team, name):
    before = (team.path / "team.json").read_bytes()
    with pytest.raises(SwarmError, match=r"not a valid name|reserved"):
        team.join(name)
    assert (team.path / "team.json").read_bytes() == before


@pytest.mark.slow
def test_racing_joins_all_count_up_to_the_limit(team):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(team.join, [f"m{i}" for i in range(509)]))
    assert len(json.loads((team.path / "team.json").read_text())["members"]) == 512
    with pytest.raises(SwarmError, match="512 members"):
        team.join("one-more")


@pytest.mark.parametrize(
    ("content", "complaint"),
    [("{", "corrupt"), ("", "corrupt"), ("[]", "corrupt"), ('{"format": 1}', "name"), ('{"format": 99}', "Upgrade")],
)
def test_a_bad_team_file_is_named_and_left_alone(world, team, content, complaint):
    (team.path / "team.json").write_text(content)
    for command in (["status"], ["join", "cy", "-t", "project"]):
        error = world.error(*command)
        assert complaint in error
        assert str(team.path / "team.json") in error
    assert (team.path / "team.json").read_text() == content


def test_a_team_file_saved_by_an_editor_still_opens_and_keeps_unknown_fields(team):
    path = team.path / "team.json"
    edited = json.dumps(json.loads(path.read_text()) | {"note": "mine"}, indent=4).replace("\n", "\r\n")
    path.write_text(edited, encoding="utf-8-sig")
    team.join("cy")
    assert json.loads(path.read_text())["note"] == "mine"


def test_the_team_is_found_from_the_folder(world, monkeypatch):
    world.repository({"src/deep/a.txt": ""})
    assert [Team.create().name, Team.create().name] == ["project", "project-2"]
    monkeypatch.chdir(world.project / "src/deep")
    assert Team.open().name == "project-2"
    monkeypatch.setenv("SWARM_TEAM", "project")
    assert Team.open().name == "project"
    assert "No team was made in this folder" in world.error("status", cwd=world.root)
    assert "The teams are: project, project-2" in world.error("status", "-t", "../nope")
    with pytest.raises(SwarmError, match="already a team"):
        Team.create("PROJECT")


def test_delete_does_not_guess_among_the_teams_of_a_folder(world):
    for name in ("one", "two", "three"):
        Team.create(name)
    assert "three, two, one" in world.error("delete")
    assert "no team 'tow'" in world.error("delete", "one", "tow")
    assert "empty" in world.error("delete", "", status=2)
    assert len(world.json("teams")) == 3
    world.swarm("delete", "one", "two", "ONE")
    assert world.swarm("delete").stdout == "Deleted team three.\n"
    assert world.json("teams") == []
    world.run()
    assert "-t project-run" in world.error("cost")
