"""The verdict on any access: deny rules first, then the access itself, then the mode."""

from dataclasses import replace

from swarm.permissions.access import Access, Place, Policy, Reads, Runs, Uses, Verdict, Writes
from swarm.permissions.paths import PathJudge
from swarm.permissions.shell.denying import find_denial
from swarm.permissions.shell.judging import CLASSIFIER, judge_command

_PLAN_FIRST = "Nothing may change before your plan is approved. Read, then call ExitPlanMode."


def judge(access: Access, policy: Policy, place: Place) -> Verdict:
    paths = PathJudge(policy, place)
    for rule in paths.deny:
        if rule.pattern is None and rule.names(access.tool):
            return Verdict("deny", f"the rule {rule.text}", f"{access.tool} may not be used.")
    match access:
        case Reads():
            verdict = paths.read(access.tool, access.target)
        case Writes():
            verdict = paths.write(access.tool, access.target)
        case Runs():
            verdict = _run(access, paths)
        case Uses(destination=str()):
            return _leave_team(str(access.destination), paths)
        case Uses():
            verdict = _use(access, paths)
    return _in_mode(verdict, access, policy)


def _run(access: Runs, paths: PathJudge) -> Verdict:
    if denial := find_denial(access.command, paths):
        return denial
    policy = paths.policy
    if policy.mode == "plan":
        return replace(judge_command(access.command, paths, use_rules=False), sandboxed=policy.sandbox)
    if policy.sandbox:
        if access.outside_sandbox:
            return Verdict("ask", "", "it would run outside the sandbox")
        return Verdict("allow", "the sandbox", sandboxed=True)
    if policy.mode == "bypassPermissions":
        return Verdict("allow", "mode bypassPermissions")
    return judge_command(access.command, paths, use_rules=True)


def _use(access: Uses, paths: PathJudge) -> Verdict:
    if access.harmless:
        return Verdict("allow", "default")
    if rule := next((rule for rule in paths.allow if rule.names(access.tool)), None):
        return Verdict("allow", f"the rule {rule.text}")
    return Verdict("ask", "", "its effects are unknown", rules=(access.tool,))


def _leave_team(destination: str, paths: PathJudge) -> Verdict:
    """No mode stands in for the person's consent. Only a rule that names the destination does."""
    for outcome, rules in (("deny", paths.deny), ("allow", paths.allow)):
        if rule := next(
            (r for r in rules if r.tool == "SendMessage" and r.pattern and r.matches_command(destination)), None
        ):
            return Verdict(
                "deny" if outcome == "deny" else "allow", f"the rule {rule.text}", f"It covers {destination}."
            )
    if paths.policy.mode == "dontAsk":
        return Verdict("deny", "mode dontAsk", "Mail that leaves the team needs consent, and this mode never asks.")
    return Verdict("ask", "", "it leaves the team", rules=(f"SendMessage({destination})",))


def _in_mode(verdict: Verdict, access: Access, policy: Policy) -> Verdict:
    if verdict.outcome == "deny":
        return verdict
    changes_nothing = isinstance(access, Reads) or verdict.by in (CLASSIFIER, "scratch", "default")
    if policy.mode == "plan" and not changes_nothing:
        return Verdict("deny", "mode plan", _PLAN_FIRST)
    if verdict.outcome == "ask" and policy.mode == "dontAsk":
        return Verdict("deny", "mode dontAsk", f"This needs approval ({verdict.reason}), and this mode never asks.")
    # Whoever asks for a sandbox wants it to hold, so leaving it asks even in this mode.
    if verdict.outcome == "ask" and policy.mode == "bypassPermissions" and not isinstance(access, Runs):
        return Verdict("allow", "mode bypassPermissions")
    return verdict
