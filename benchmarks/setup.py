"""What a Claude Code set-up adds: none, a usual one, and ten times that."""

import json
import random
from statistics import median

from benchmarks.measuring import duration, fresh_world, timed
from benchmarks.teams import Puppets
from swarm.testing import call


def write_setup(world, scale):
    """Usual is 5 rule files, 10 skills, 10 commands, 40 allow rules, a hook, and 20 nested instruction files."""
    chance = random.Random()

    def text(words):
        return " ".join(f"{chance.getrandbits(24):x}" for _ in range(words))

    files = {"src/a.py": "x = 1\n"}
    files |= {f".claude/rules/r{n}.md": f"---\npaths: p{n}/**\n---\n{text(200)}" for n in range(5 * scale)}
    for n in range(10 * scale):
        files[f".claude/skills/s{n}/SKILL.md"] = f"---\nname: s{n}\ndescription: {text(20)}\n---\n{text(800)}"
        files[f".claude/commands/c{n}.md"] = text(200)
    files |= {f"p{n}/CLAUDE.md": text(200) for n in range(20 * scale)}
    if scale:
        hooks = {"PreToolUse": [{"matcher": "Glob", "hooks": [{"type": "command", "command": "true"}]}]}
        allow = [f"Bash({text(2)} *)" for _ in range(40 * scale)]
        files[".claude/settings.json"] = json.dumps({"permissions": {"allow": allow}, "hooks": hooks})
        files["CLAUDE.md"] = text(1000)
    world.repository(files)


def measure(scale):
    with fresh_world() as world:
        write_setup(world, scale)
        world.swarm("trust", "--yes")
        for command in ("trust", "doctor", "create --no-console"):
            yield f"`{command}`", duration(timed(lambda command=command: world.swarm(*command.split(), status=None), 3))
        puppets = Puppets(world)
        world.swarm("start", "THE-GOAL", "-t", "timed")
        yield "the first request", f"{len(json.dumps(puppets.lead_calls.get().raw)):,} bytes"
        calls = {
            "a round with Read": call("Read", file_path="src/a.py"),
            "with Bash `ls`": call("Bash", command="ls src"),
            "with Glob, behind the hook": call("Glob", pattern="*.py"),
            "with Skill": call("Skill", skill="s1"),
        }
        for name, step in calls.items():
            rounds = [puppets.order(step) for _ in range(7)]
            is_usable = not rounds[-1][1].results[0].get("is_error")
            yield name, duration(median(request.at - start for start, request in rounds)) if is_usable else ""
        yield "`model opus`", duration(timed(lambda: world.swarm("model", "opus", "-t", "timed"), 3))


def rows():
    yield "figure", "no set-up", "usual", "ten times"
    for cells in zip(*([*measure(scale)] for scale in (0, 1, 10)), strict=True):
        yield cells[0][0], *(value for _, value in cells)
