"""Workflow files: shell and agent steps, and what each one needs first."""

from pathlib import Path
from typing import Annotated, Self

from pydantic import Field, StringConstraints, model_validator

from swarm.config.settings import ConfigModel, check_order, parse_toml, read_text


class Step(ConfigModel):
    id: Annotated[str, StringConstraints(pattern=r"^[A-Za-z][A-Za-z0-9_-]{0,39}$")]
    run: str | None = Field(default=None, min_length=1)
    agent: str | None = Field(default=None, min_length=1)
    needs: list[str] = Field(default_factory=list)
    model: str | None = None
    timeout: float | None = Field(default=None, gt=0)

    @property
    def variable(self) -> str:
        return f"STEP_{self.id.upper().replace('-', '_')}"

    @model_validator(mode="after")
    def _does_one_thing(self) -> Self:
        if (self.run is None) == (self.agent is None):
            raise ValueError(f"step {self.id} needs either run or agent")
        return self


class Workflow(ConfigModel):
    name: str = ""
    steps: list[Step] = Field(min_length=1, max_length=500)

    @model_validator(mode="after")
    def _can_be_ordered(self) -> Self:
        variables = [step.variable for step in self.steps]
        for step in self.steps:
            if variables.count(step.variable) > 1:
                raise ValueError(f"two steps have the id {step.id}")
        check_order({step.id: step.needs for step in self.steps}, "step")
        return self


def load_workflow(path: Path) -> Workflow:
    return parse_toml(read_text(path), path, Workflow)
