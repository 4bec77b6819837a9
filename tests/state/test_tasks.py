import tempfile
from pathlib import Path

from hypothesis import given
from hypothesis import strategies as st

from swarm.state.tasks import Task, TaskStore

RANK = {"pending": 0, "running": 1, "completed": 2, "failed": 2, "killed": 2}


@given(st.lists(st.sampled_from(["start", "completed", "failed", "killed", "close"]), max_size=8))
def test_states_only_go_forward_and_the_first_end_is_final(steps):
    with tempfile.TemporaryDirectory() as folder:
        store = TaskStore(Path(folder))
        last = store.add(
            Task(id="b12345678", type="local_bash", description="x", owner="a", background=False), durable=False
        )
        for number, step in enumerate(steps):
            if step == "close":
                store.close(last.id)
            else:
                with store.edit(last.id) as task:
                    task.start() if step == "start" else task.end(step, f"step {number}")
            (now,) = TaskStore(Path(folder)).all_tasks()
            assert RANK[now.status] >= RANK[last.status]
            assert now == last or not last.is_over
            assert bool(now.ended) == now.is_over
            last = now
        unended = "running" if "start" in steps else "pending"
        assert last.status == next((step for step in steps if RANK.get(step)), unended)


@given(st.text(), st.integers(4, 9))
def test_reading_by_offset_never_splits_a_character(text, page):
    with tempfile.TemporaryDirectory() as folder:
        store, offset, read = TaskStore(Path(folder)), 0, ""
        store.output_file("b").write_bytes(text.encode())
        while (part := store.read_output("b", offset, page))[0]:
            read, offset = read + part[0], part[1]
        assert read == text
