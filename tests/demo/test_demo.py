import pytest

from world import BIN, until


def test_without_a_terminal_the_demo_tells_its_story_and_leaves_nothing(world):
    (world.root / "swarm").mkdir()
    (world.root / "swarm/config.toml").write_text('mode = "plan"\ndeny = ["Edit"]')
    story = world.swarm("demo", env={"ANTHROPIC_API_KEY": None}).stdout
    beats = ["scripted", "two faults", "submits a plan", "asks permission", "was not merged", "has shut down"]
    beats.append("After: the tests pass")
    assert [story.index(beat) for beat in beats] == sorted(story.index(beat) for beat in beats)
    assert "alice → bob" in story
    assert "history:\n  Count quantities in a total\n  Make a discount a percentage\n  Open the shop\n" in story
    assert world.model.requests == []
    assert world.json("teams") == []
    assert list((world.root / "tmp").iterdir()) == []
    until(lambda: not world.processes(), what=world.processes)


@pytest.mark.slow
def test_in_a_terminal_the_demo_attaches_and_the_person_answers(world):
    outer = ("-L", "terminal")
    world.tmux(*outer, "new-session", "-d", "-x", "160", "-y", "40", f"env -u TMUX {BIN}/swarm demo; sleep 600")

    world.terminal_shows("y: yes", *outer, timeout=90)
    assert sorted(world.panes()) == ["alice", "bob", "lead"]
    world.tmux(*outer, "send-keys", "a", "Enter")
    world.terminal_shows("all four tests pass", *outer, timeout=90)
    world.tmux(*outer, "send-keys", "C-b", "d")
    world.terminal_shows("For a real team", *outer, timeout=90)
    assert world.json("teams") == []
