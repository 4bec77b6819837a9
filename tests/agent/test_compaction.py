import json
import re
from pathlib import Path

from swarm.testing import call, fail, say
from world import SILENCE, until


def reads(world, count, size):
    world.write({f"f{n}": f"file-{n} " + ("x" * 99 + "\n") * (size // 100) for n in range(count)})
    return [call("Read", file_path=f"f{n}") for n in range(count)]


def test_the_conversation_is_compacted_before_it_is_full(world):
    world.model.window = 20_000
    world.model.summary = say("My own summary")
    world.run(*reads(world, 20, 8000))
    summaries = [request for request in world.model.requests if request.wants_summary]
    assert 2 <= len(summaries) <= 5
    assert world.last_run.stdout == "Done.\n"
    last = world.model.requests[-1]
    assert "My own summary" in last.text
    assert "file-0 " not in last.text
    assert "not-in-the-summary" not in last.text
    assert last.body["system"] == world.model.requests[0].body["system"]
    assert "user (the person)" in last.text
    assert world.json("cost", "-t", "project-run")["calls"] == len(world.model.requests)


def test_a_sudden_overflow_leaves_out_the_newest_rounds_and_keeps_them_in_a_file(world):
    world.model.window = 20_000
    first, *rest = reads(world, 5, 25_000)
    world.run(first, sum(rest, SILENCE))
    (summary,) = [request for request in world.model.requests if request.wants_summary]
    assert "file-0 " in summary.text
    assert "file-1 " not in summary.text
    assert "file-3 " in Path(re.search(r"whole is in (\S+) \.\.\.", world.model.requests[-1].text)[1]).read_text()


def test_mail_that_meets_a_too_long_error_is_still_seen(world):
    world.model.script("lead", fail(400, "invalid_request_error", "prompt is too long"), say("Done."))
    world.swarm("run", "The exact goal")
    assert world.model.requests[-1].new.count("The exact goal") == 1


def test_mail_that_is_longer_than_the_window_is_cut_in_the_middle(world):
    world.model.window = 20_000
    world.model.script("lead", say("Done."))
    world.swarm("run", "-", input="Start " + "x" * 500_000 + " end")
    assert re.search("Start x+\n.*whole is in.*x end", world.model.requests[-1].new, re.DOTALL)


def test_after_compaction_the_lead_knows_its_team_and_its_open_requests(world):
    def lead(request):
        if 'type="plan_approval_request"' in request.new and "compacted" not in request.text:
            return fail(400, "invalid_request_error", "prompt is too long")
        if "waits for your answer" in request.new:
            verdict = {"type": "plan_approval_response", "request_id": request.request_id, "approve": True}
            return call("SendMessage", to="bob", message=verdict)
        return SILENCE

    world.model.script("lead", call("Agent", name="bob", description="the parser", prompt="Go", mode="plan"))
    world.model.default = lead
    world.model.script("bob", call("ExitPlanMode", plan="The plan"), say("Early words"))
    world.swarm("start", "Go")
    assert "lead approved" in world.calls("bob", 2).new
    world.settle()
    assert "bob (teammate): the parser" in world.model.seen("lead")[-1].text


def test_a_resume_reads_the_transcript_from_its_last_whole_summary(world):
    world.model.script("bob", say("Early words"))
    world.swarm("create")
    world.team.spawn("bob", "Go")
    world.settle()
    assert "has compacted" in world.swarm("compact", "bob").stdout
    world.swarm("shutdown")
    transcript = world.folder / "transcripts/bob.jsonl"
    lines = transcript.read_text().splitlines()
    kinds = [json.loads(line)["kind"] for line in lines]
    assert kinds.count("start") == 2
    transcript.write_text("\n".join(line.replace("Early", "EARLY") for line in lines) + '\n{"kind":"start","at')
    world.swarm("resume")
    world.team.send("bob", "Later words")
    text = until(lambda: [r.text for r in world.model.seen("bob") if "Later words" in r.text])[0]
    assert "A summary" in text
    assert "EARLY" not in text
