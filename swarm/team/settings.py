"""The settings that a team is made or resumed with."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import isfinite
from pathlib import Path

from pydantic import ValidationError

from swarm.model.names import resolve_model
from swarm.team.consent.policy import EFFECTS, add_rules, apply_team_mode, rules_in_force
from swarm.team.members.terms import refuse_for_claude
from swarm.team.written.mcp_config import load_mcp_servers
from swarm.workspace.sandbox import check_sandbox
from swarm_teamfiles.errors import UsageError
from swarm_teamfiles.parsing import problems
from swarm_teamfiles.paths import swarm_home
from swarm_teamfiles.schema import Effort, Layout, Mode, TeamFile


@dataclass(frozen=True)
class Settings:
    """What was asked for. None leaves a setting as it is."""

    model: str | None = None
    effort: Effort | None = None
    mode: Mode | None = None
    allow: Sequence[str] | None = None
    deny: Sequence[str] | None = None
    sandbox: bool = False
    budget: float | None = None
    max_agents: int | None = None
    mcp_config: Path | None = None
    dream: bool = False
    layout: Layout | None = None
    ask: Sequence[str] | None = None

    def apply(self, team: TeamFile) -> None:
        if self.budget is not None:
            if not (isfinite(self.budget) and self.budget > 0):
                raise UsageError("The budget must be a number of dollars above 0.")
            team.budget_usd, team.budget_grants = self.budget, 1
        if self.max_agents is not None and self.max_agents < 1:
            raise UsageError("--max-agents must be at least 1.")
        if self.mode:
            apply_team_mode(team, self.mode)
        team.model, team.effort = resolve_model(self.model or team.model), self.effort or team.effort
        team.max_agents = self.max_agents or team.max_agents
        team.sandbox |= self.sandbox
        team.dream |= self.dream
        team.layout = self.layout or team.layout
        if any(member.cli for member in team.members):
            refuse_for_claude(sandbox=team.sandbox, budget=self.budget, dream=team.dream)
        if self.mcp_config:
            load_mcp_servers(self.mcp_config)
            team.mcp_config = str(self.mcp_config.resolve())
        for effect in EFFECTS:
            add_rules(team, effect, getattr(self, effect) or ())
        try:
            TeamFile.model_validate(team.model_dump(warnings=False))
        except ValidationError as error:
            raise UsageError(f"{problems(error)}.") from None
        if team.sandbox:
            check_sandbox()
        rules_in_force(team, swarm_home())
