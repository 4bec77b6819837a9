import pytest

from swarm.testing import call, say
from world import SILENCE

FLOW = """\ufeff
[[steps]]
id = "left"
run = "echo left >> ran; touch l; until [ -e r ]; do sleep 0.01; done; echo '$(touch pwned); `touch pwned`'"

[[steps]]
id = "right"
run = "touch r; until [ -e l ]; do sleep 0.01; done"

[[steps]]
id = "review"
agent = "Review this"
needs = ["left"]

[[steps]]
id = "last-one"
needs = ["left", "right", "review"]
run = 'test -e fixed && echo $STEP_LEFT "/ $STEP_REVIEW"'
""".replace("\n", "\r\n")


def test_steps_run_side_by_side_pass_data_and_a_rerun_goes_on(world):
    world.write({"flow.toml": FLOW})
    world.model.default = say("Looks fine")
    command = ("workflow", "flow.toml", "--mode", "bypassPermissions")
    assert "Step last-one failed" in world.swarm(*command, status=1).stderr
    world.write({"fixed": ""})
    assert world.swarm(*command).stdout == "$(touch pwned); `touch pwned` / Looks fine\n"
    (request,) = world.model.requests
    assert "Review this" in request.new
    assert "$(touch pwned)" in request.new
    assert (world.project / "ran").read_text() == "left\n"
    assert not (world.project / "pwned").exists()
    world.swarm(*command)  # a run that finished is not continued
    assert (world.project / "ran").read_text() == "left\nleft\n"


def test_steps_pass_the_gates_and_shell_steps_need_no_key(world):
    world.env["ANTHROPIC_API_KEY"] = None
    world.write({"flow.toml": '[[steps]]\nid = "a"\nrun = "touch made"'})
    assert "needed approval" in world.swarm("workflow", "flow.toml", status=1).stderr
    assert not (world.project / "made").exists()
    world.swarm("workflow", "flow.toml", "--allow", "Bash(touch *)")
    assert (world.project / "made").exists()


@pytest.mark.parametrize(
    ("steps", "complaint"),
    [
        ('{id="b", run="x", needs=["c"]}, {id="c", run="x", needs=["b"]}', "cycle"),
        ('{id="b", run="x", needs=["b"]}', "cycle"),
        ('{id="b", run="x", needs=["z"]}', "step b needs z"),
        ('{id="a", run="x"}', "two steps"),
        ('{id="b"}', "either run or agent"),
        ('{id="b", run="x", need=["a"]}', "steps.1.need"),
    ],
)
def test_a_bad_workflow_is_refused_before_anything_runs(world, steps, complaint):
    world.write({"flow.toml": f'steps = [{{id="a", run="touch made"}}, {steps}]'})
    assert complaint in world.swarm("workflow", "flow.toml", "--mode", "bypassPermissions", status=1).stderr
    assert not (world.project / "made").exists()


def test_an_agent_runs_a_workflow_and_is_notified_once(world):
    world.write({"flow.toml": FLOW, "fixed": ""})
    world.model.default = lambda request: SILENCE if request.agent == "lead" else say("Looks fine")
    world.run(call("Workflow", file_path="flow.toml"))
    text = world.model.seen("lead")[-1].text
    assert text.count("<task-notification>") == 1
    assert "<task-id>w" in text
    assert "/ Looks fine</result>" in text
