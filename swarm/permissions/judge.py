"""The verdict on any access: deny rules first, then the access itself, then ask rules, then the mode."""

from dataclasses import replace

from swarm.permissions.access import Access, Connects, Policy, Reads, Roots, Runs, Uses, Verdict, Writes
from swarm.permissions.network import judge_connection, rule_on
from swarm.permissions.paths import PathJudge
from swarm.permissions.rules import BadRule, Rule, escape_command, parse_rule
from swarm.permissions.shell.classifier import CLASSIFIER, judge_command, stays_within
from swarm.permissions.shell.deny_rules import find_denial

_PLAN_FIRST = "Nothing may change before your plan is approved. Read, then call ExitPlanMode."


def judge(access: Access, policy: Policy, roots: Roots) -> Verdict:
    paths = PathJudge(policy, roots)
    if denial := _denial(access, paths) or _beyond_limits(access, paths):
        return denial
    verdict = _in_mode(_on_its_merits(access, paths), access, policy)
    if verdict.outcome != "deny" and policy.ask and (asker := _denial(access, paths.with_ask_rules_denying)):
        verdict = replace(verdict, outcome="ask", by="", reason=f"{asker.by} always asks", rules=())
    if verdict.outcome == "ask" and isinstance(access, Connects):
        verdict = _as_answered(verdict, access, policy)
    if verdict.outcome == "ask" and policy.mode == "dontAsk":
        return Verdict("deny", "mode dontAsk", f"This needs approval ({verdict.reason}), and this mode never asks.")
    return verdict if all(map(_would_load, verdict.rules)) else replace(verdict, rules=())


def _as_answered(verdict: Verdict, access: Connects, policy: Policy) -> Verdict:
    """A host is asked about once, however many connections a command makes."""
    answer = dict(policy.hosts).get(access.subject)
    if answer is None:
        return verdict
    return Verdict("allow", "an earlier answer") if answer else Verdict("deny", "the person", "They said no.")


def _would_load(rule: str) -> bool:
    """One that did not would stop every agent, once "always" had stored it."""
    try:
        parse_rule(rule)
    except BadRule:
        return False
    return True


def _names(rule: Rule, access: Access) -> bool:
    return rule.names(access.tool) or (isinstance(access, Uses) and rule.names(access.other_name))


def _denial(access: Access, paths: PathJudge) -> Verdict | None:
    for rule in paths.deny:
        if rule.pattern is None and _names(rule, access):
            return Verdict("deny", f"the rule {rule.text}", f"{access.tool} may not be used.")
    match access:
        case Reads():
            return paths.denial(access.tool, access.target)
        case Writes():
            return paths.write_denial(access.tool, access.target)
        case Runs():
            return find_denial(access.command, paths)
        case Uses():
            found = _rule_on_subject(access, paths.deny)
            return Verdict("deny", f"the rule {found.text}", f"It covers {access.subject}.") if found else None
        case Connects():
            found = rule_on(access, paths.deny, allows=False)
            return Verdict("deny", f"the rule {found.text}", f"It covers {access.subject}.") if found else None


def _rule_on_subject(access: Uses, rules: list[Rule]) -> Rule | None:
    return next((r for r in rules if r.names(access.tool) and r.pattern and r.matches_subject(access.subject)), None)


def _beyond_limits(access: Access, paths: PathJudge) -> Verdict | None:
    """An agent definition that lists `Bash(git *)` gives that much of Bash, and no more."""
    for limit in paths.policy.limits:
        rules = [rule for rule in map(parse_rule, limit) if rule.tool == access.tool]
        if rules and not _is_within(access, rules, paths):
            how = " Write plain commands, with no variables, braces or redirects." if isinstance(access, Runs) else ""
            given = ", ".join(rule.text for rule in rules)
            return Verdict("deny", "your agent definition", f"You have only {given}.{how}")
    return None


def _is_within(access: Access, rules: list[Rule], paths: PathJudge) -> bool:
    match access:
        case Runs():
            return stays_within(access.command, rules, paths)
        case Uses():
            return _rule_on_subject(access, rules) is not None
        case Reads() | Writes():
            return any(rule.matches_path(access.target.real, paths.roots.cwd) for rule in rules)
        case Connects():
            return rule_on(access, rules, allows=True) is not None


def _on_its_merits(access: Access, paths: PathJudge) -> Verdict:
    match access:
        case Reads():
            return paths.read(access.tool, access.target)
        case Writes():
            return paths.write(access.tool, access.target)
        case Runs():
            return _run(access, paths)
        case Uses():
            return _use(access, paths)
        case Connects():
            return judge_connection(access, paths.allow)


def _run(access: Runs, paths: PathJudge) -> Verdict:
    policy = paths.policy
    if policy.sandbox and access.outside_sandbox and policy.mode != "plan":
        return Verdict("ask", "", "it would run outside the sandbox")
    if policy.mode == "bypassPermissions" and not policy.sandbox:
        return Verdict("allow", "mode bypassPermissions")
    verdict = judge_command(access.command, paths, use_rules=policy.mode != "plan")
    if policy.sandbox and verdict.outcome == "ask" and policy.mode not in ("plan", "dontAsk"):
        return Verdict("allow", "the sandbox", sandboxed=True, read_only=paths.is_held_read_only)
    return replace(verdict, sandboxed=policy.sandbox)


def _use(access: Uses, paths: PathJudge) -> Verdict:
    if access.harmless and not access.leaves_team:
        return Verdict("allow", "default")
    # Mail leaves the team only by a rule that names where it goes.
    for_any = (rule for rule in paths.allow if _names(rule, access) and not (rule.pattern or access.leaves_team))
    if rule := _rule_on_subject(access, paths.allow) or next(for_any, None):
        return Verdict("allow", f"the rule {rule.text}")
    suggestion = f"{access.tool}({escape_command(access.subject)})" if access.subject else access.tool
    return Verdict("ask", "", "it leaves the team" if access.leaves_team else "its effects are unknown", (suggestion,))


def _in_mode(verdict: Verdict, access: Access, policy: Policy) -> Verdict:
    if verdict.outcome == "deny" or (isinstance(access, Uses) and access.leaves_team):
        return verdict  # no mode stands in for the person's consent
    changes_nothing = isinstance(access, Reads) or verdict.by in (CLASSIFIER, "scratch", "default")
    if policy.mode == "plan" and not changes_nothing:
        return Verdict("deny", "mode plan", _PLAN_FIRST)
    # Whoever asks for a sandbox wants it to hold, so leaving it asks even in this mode.
    if verdict.outcome == "ask" and policy.mode == "bypassPermissions" and not isinstance(access, Runs | Connects):
        return Verdict("allow", "mode bypassPermissions")
    return verdict
