"""What an agent is told: its system prompt when it first starts, then mail and notices, appended."""

import platform
import shutil
import time
from collections.abc import Callable
from datetime import date
from pathlib import Path

from swarm.agent.dispatch import Tool
from swarm.agent.markup import escape, tagged
from swarm.agent.transcript import Start
from swarm.config.agents import definitions
from swarm.config.skills import Skill
from swarm.ops.board import items_of
from swarm.ops.check import team_check
from swarm.ops.worktrees import worktree_of
from swarm.permissions.rules import WRITERS
from swarm.providers.base import text_block
from swarm.runtime.context import ToolContext
from swarm.state.requests import open_requests
from swarm_mailbox.message import Message
from swarm_teamfiles.schema import Member, Mode
from swarm_teamfiles.text import headline, some_of, storable

_MODES: dict[Mode, str] = {
    "plan": "Read and think, but change nothing. When you know what to do, submit the plan with ExitPlanMode.",
    "dontAsk": "Reading the project and what the rules allow will run. Anything else is denied without asking.",
    "default": "Reading the project runs at once. Edits and other commands wait for the person's approval.",
    "acceptEdits": "In the project, reads, edits, mkdir, touch, cp and mv run at once. Other commands need approval.",
    "bypassPermissions": "Everything runs without asking, unless a rule denies it. Take care accordingly.",
}
_SANDBOX = (
    "It can write only the working folder, scratch, and a /tmp and a ~/.cache that are your own and last between "
    "commands, as does your localhost. Secrets, the rest of the home folder and other agents' worktrees are hidden, "
    "and commands cannot make or change configuration such as .claude or CI workflows. The network is reached through "
    "the HTTP proxy in $https_proxy, so pip, npm, uv, cargo and curl work, but each new host waits for the person's "
    "approval."
)
_GIT_IN_SANDBOX = {
    True: "git works as usual on your own branch. Nothing that you do to another branch or to its settings is kept.",
    False: "In this folder git can show things, but cannot add or commit. Agents with a worktree can commit there.",
}
_EDITS_IN_SANDBOX = "Reading and editing the working folder run at once too."
_READ_ONLY = "You may not edit, so the working folder is read-only for commands that no rule allows."
_WAY_OUT = "If a command needs more, set dangerouslyDisableSandbox, and it waits for the person's approval."
_NO_WAY_OUT = "Anything else is denied without asking."
_SHARED_FOLDER = (
    "Others may work in the same folder at the same time, so change only the files that are yours. If you need a "
    "change elsewhere, ask for it. Changes that you did not make, and tests that fail in someone else's area, are "
    "probably work in progress: do not revert or fix them. Do not run commands that affect everyone, such as "
    "`git stash`, `git reset`, `git checkout` or formatting the whole tree, and commit only if you were asked to."
)
_OWN_WORKTREE = (
    "The working folder is a git worktree of your own, on the branch {tree.branch}, made from {tree.checkout}. Nobody "
    "else changes it, and you see no one else's work until swarm brings it in. Run the project's usual commands in it, "
    "with relative paths. Stay on your branch, and do not push. Outside a sandbox, all worktrees share `git stash`, so "
    "do not use it there."
)
_LANDING = (
    "After you report, whoever gave you the job can land your work{check}. A conflict or a failure comes back to you "
    "as mail. Whatever you leave uncommitted lands as one commit, whose message is the first paragraph of your report. "
    "So make the first line a commit subject, in the project's style and under 72 characters. If the commit needs a "
    "body, put it on the very next line. Then leave a blank line, and go on with the report. Remove any file that "
    "should not land. You may also commit yourself: your commits land as they are, and your report then needs no "
    "subject."
)
NO_ANSWER = "You stopped without an answer. If work is left, go on with it. Then give your result."

_SKILL_LIST = 24_000  # characters
_TASK_TAGS = ("task-id", "tool-use-id", "output-file", "status", "summary", "result", "usage")


def start_record(context: ToolContext, role_prompt: str, tools: list[Tool[ToolContext]], extra: list[str]) -> Start:
    """What is the same for every member of a role comes first, so that they share the prompt cache."""
    roots = context.workspace.roots
    shared = [role_prompt, *context.workspace.instructions()]
    if any(tool.name == "Agent" for tool in tools):
        usable = [one for one in definitions(roots.project or roots.cwd) if not one.error]
        kinds = [f"- {one.name}: {headline(one.description, 200)}" for one in usable[:100]]
        shared.append("\n".join(["# The values of subagent_type\n", *kinds]))
    cached = text_block(storable("\n\n".join(shared + extra))) | {"cache_control": {"type": "ephemeral"}}
    return Start(system=[cached, text_block(identity(context))], tools=[tool.definition for tool in tools])


def skill_list(skills: list[Skill]) -> list[str]:
    """Every name is there. With many skills, each description gets less room."""
    usable = [skill for skill in skills if skill.for_model and not skill.error]
    room = min(max(_SKILL_LIST // max(len(usable), 1), 60), 1024)
    lines = [
        f"- {' '.join(filter(None, [one.name, one.hint[:60]]))}: {headline(one.description, room)}" for one in usable
    ]
    return ["\n".join(["# Skills\n", *lines])] if lines else []


def identity(context: ToolContext) -> str:
    member, roots = context.member, context.workspace.roots
    where = f"{roots.cwd} ({platform.system()})"
    if member.remote:
        where = f"{member.remote.dir}, on the machine {member.remote.host}, where your file and shell tools run"
    lines = [
        f"You are {context.name}, in team {context.store.name}. You started on {date.today()}.",
        f"Working folder: {where}",
        f"Scratch folder, which the whole team's file tools can read and write: {roots.scratch}",
    ]
    return storable("\n\n".join(filter(None, ["\n".join(lines), *_about_folder(context), member.instructions])).strip())


def _about_folder(context: ToolContext) -> list[str]:
    member, tree = context.member, context.member.worktree
    if tree is None:
        return [_SHARED_FOLDER] if member.role in ("teammate", "subagent", "worker") else []
    facts = [_OWN_WORKTREE.format(tree=tree)]
    if tree.environments:
        facts.append(f"It has its own copy of {some_of(tree.environments)}, which uses the code in this folder.")
        facts.append("If you install a package there and declare it in the project, the check will have it too.")
    if tree.environments and Path(tree.path, "uv.lock").exists() and shutil.which("uv"):
        facts.append("`uv run` installs nothing here, so run `uv sync` after changing the dependencies.")
    if tree.port:
        facts.append(f"For a server, use the port in $SWARM_PORT ({tree.port}).")
    command = team_check(context.store)
    landing = _LANDING.format(check=f", if `{command}` passes with it on top of the branch" if command else "")
    return [" ".join(facts), *(f"Warning: {warning}" for warning in tree.warnings), landing]


def envelope(message: Message) -> str:
    if message.task:
        fields = "".join(f"<{tag}>{escape(text)}</{tag}>\n" for tag, text in message.task.items() if tag in _TASK_TAGS)
        return f"<task-notification>\n{fields}</task-notification>"
    attributes = {
        "from": message.sender,
        "outside_the_team": message.origin,
        "type": None if message.type == "message" else message.type,
        "request_id": message.request_id,
        "to": "all" if message.broadcast else None,
        "summary": message.summary,
    }
    return tagged("message", message.text, attributes)


def current_notices(
    context: ToolContext, tools: Callable[[], list[Tool[ToolContext]]], *, was_restarted: bool
) -> dict[str, str]:
    """What the agent should know, by topic. It is told only those that differ from what it was last told."""
    team, member, history = context.store.read(), context.member, context.history
    mode = team.mode_of(member)
    meaning = "Read and think, but change nothing." if mode == "plan" and member.is_temporary else _MODES[mode]
    if team.sandbox and mode == "dontAsk":
        meaning += f" Commands run in a sandbox. {_SANDBOX}"
    elif team.sandbox and mode != "plan":
        git = _GIT_IN_SANDBOX[worktree_of(context.store, member) is not None]
        edits = _EDITS_IN_SANDBOX if any(map(member.has_tool, WRITERS)) else _READ_ONLY
        meaning = (
            f"The person has turned the sandbox on, so commands run at once, in a sandbox. {_SANDBOX} {git} {edits} "
        )
        meaning += _WAY_OUT if member.may_ask else _NO_WAY_OUT
    topics = {"mode": f"Your permission mode is {mode}. {meaning}"}
    if member.role == "lead" and not member.coordinates and (command := team_check(context.store)):
        topics["check"] = f"The team's check is `{command}`. Merge lands work only if that passes on the result."
    if not member.is_temporary:
        others = [_introduce(m, team.lead) for m in team.members if m.name != member.name and not m.is_temporary]
        topics["roster"] = "\n".join(["The other members of the team:", *others])
        if team.dream and (notes := context.store.paths.notes).exists():
            when = time.ctime(notes.stat().st_mtime)
            topics["notes"] = f"While the team was idle, a reviewer left notes in {notes} ({when})."
    elif f"You are {member.name}," not in history.system[-1]["text"]:
        topics["fork"] = (
            f"You are {member.name}, in team {team.name}: a fork of {member.parent}, whose conversation this has "
            "been. Do only the job in the next message. The text that ends your turn is your result. "
            f"Of the tools, you have only {', '.join(tool.name for tool in tools())}."
        )
    if was_restarted:
        topics["life"] = (
            f"You were restarted (run {context.run_id}). Processes that you had started are gone, "
            "and any earlier shutdown request no longer applies."
        )
    was_compacted = not history.notices and history.state.steps
    if was_compacted and (reminders := _open_business(context)):
        topics["requests"] = "\n\n".join(reminders)
    return topics | {f"instructions {name}": text for name, text in history.state.instructions.items()}


def _open_business(context: ToolContext) -> list[str]:
    plans = [request for request in open_requests(context.store) if request.to == context.name]
    items = items_of(context.store, context.name)
    return [
        *(f'A plan of {r.sender} waits for your answer, request_id="{r.id}":\n{r.text}' for r in plans),
        *(f"Board item #{item.id} is yours ({item.status}): {item.subject}" for item in items),
        *(f'{m.sender} has asked you to shut down, request_id="{m.request_id}".' for m in context.shutdown.pending),
    ]


def _introduce(member: Member, lead: Member) -> str:
    what = {"person": "the person", "script": "a program", "lead": "the lead"}.get(member.role, member.role)
    if member.role == "person" and member is lead:
        what += ', who leads; "lead" reaches them too'
    if member.is_agent and member.worktree:
        what += f", in the worktree {member.worktree.path}"
    elif member.is_agent and member.project:
        what += f", in {member.project}"
    return f"- {member.name} ({what})" + (f": {member.description}" if member.description else "")
