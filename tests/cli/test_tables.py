from world import BIN


def test_a_narrow_terminal_cuts_a_table_only_at_the_right(world, team):
    team.add_item("A subject that is far too long for this terminal", owner="ann")
    world.tmux("new-session", "-d", "-x", "32", "-y", "10", f"{BIN}/swarm board list; sleep 600")
    assert world.terminal_shows("pending").splitlines()[1] == "1   pending  ann    A subject t…"


def test_a_script_gets_whole_lines_in_aligned_columns(world, team):
    team.join("日本")
    team.add_item("First", owner="日本")
    team.add_item("x" * 300, owner="ann")
    lines = world.swarm("board", "list").stdout.splitlines()
    assert lines[1:] == ["1   pending  日本   First", "2   pending  ann    " + "x" * 300]
