"""Workflow files, and what earlier runs of one have finished."""

from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Annotated, Self

from pydantic import BaseModel, Field, StringConstraints, ValidationError, model_validator

from swarm.team.config import Written, parse_toml, read_text
from swarm_teamfiles.files import make_private_folder, replace_file
from swarm_teamfiles.names import derived_id


class Step(Written):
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


class Workflow(Written):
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


def check_order(needs: dict[str, list[str]], what: str) -> list[str]:
    """An order in which each comes after what it needs."""
    for id, needed in needs.items():
        if unknown := [other for other in needed if other not in needs]:
            raise ValueError(f"{what} {id} needs {unknown[0]}, and there is no such {what}")
    try:
        return list(TopologicalSorter(needs).static_order())
    except CycleError as error:
        raise ValueError(f"there is a cycle: {' -> '.join(error.args[1])}") from None


def load_workflow(path: Path) -> Workflow:
    return parse_toml(read_text(path), path, Workflow)


class _Finished(BaseModel):
    results: dict[str, str] = {}


class Checkpoint:
    """Finished steps, each under a digest of itself and its inputs, so that a changed step runs again."""

    def __init__(self, home: Path, file: Path, cwd: Path) -> None:
        self._path = home / "workflows" / f"{derived_id('', str(file), str(cwd), length=16)}.json"
        try:
            self._finished = _Finished.model_validate_json(self._path.read_bytes())
        except (FileNotFoundError, ValidationError):
            self._finished = _Finished()

    def result(self, digest: str) -> str | None:
        return self._finished.results.get(digest)

    def note(self, digest: str, result: str) -> None:
        self._finished.results[digest] = result
        make_private_folder(self._path.parent)
        replace_file(self._path, self._finished.model_dump_json())

    def clear(self) -> None:
        self._path.unlink(missing_ok=True)
