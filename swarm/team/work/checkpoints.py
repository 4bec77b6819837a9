"""What earlier runs of a workflow have finished."""

from pathlib import Path

from pydantic import BaseModel, ValidationError

from swarm_teamfiles.files import make_private_folder, replace_file
from swarm_teamfiles.names import derived_id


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
