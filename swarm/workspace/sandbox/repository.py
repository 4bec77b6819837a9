"""The repository that git sees in a sandboxed worktree: a private one, which borrows the real one's objects.

A command may do anything to it. So nothing outside the sandbox ever opens it: it is filled and read by scripts that run
inside. Only the state of the agent's own branch crosses to the real repository, and git checks each object that does.
"""

import io
import json
import os
import re
import tarfile
from collections.abc import Callable
from pathlib import Path

from swarm.workspace.git import (
    KEPT_FROM_SANDBOX,
    REBASING_IN_SANDBOX,
    SWARM_IDENTITY,
    attempt,
    current_branch,
    git,
    git_path,
    is_rebasing,
)
from swarm.workspace.sandbox.committed import stamp_of
from swarm_teamfiles.errors import SwarmError
from swarm_teamfiles.files import locked, replace_file
from swarm_teamfiles.schema import Worktree

_UNDER_WAY = ("MERGE_HEAD", "rebase-merge", "rebase-apply")
_FILL = """set -e; cd "$1"; mkdir -p objects refs
rm -rf rebase-merge rebase-apply sequencer MERGE_* CHERRY_PICK_HEAD REVERT_HEAD ./*.lock
tar -xf - --no-same-owner"""
# A loose copy of one of the person's branches would hide how that moves on, so it is renamed.
_READ = """cd "$1"; export GIT_DIR=$1
commit() { git rev-parse -q --verify "$1^{commit}" || echo -; }
test -d rebase-merge -o -d rebase-apply && state=rebasing || state=$(git symbolic-ref -q HEAD)
tips=$(commit HEAD; commit "refs/heads/$2"; commit MERGE_HEAD)
others=$(git rev-list --walk-reflogs refs/stash 2>/dev/null)
for ref in $(find refs/heads -type f ! -path "refs/heads/$2"); do
    others="$others $(commit "$ref")"
    if [ "$ref" != "$state" ] && cut -d' ' -f2 packed-refs | grep -qxF "$ref"; then mv "$ref" "$ref-in-sandbox"; fi
done
echo "${state:--}" $tips $others
printf '%s\\n' $tips $others "^$3" | grep -v '^-$' | git pack-objects --revs --local --stdout --quiet"""
_HEADING = re.compile(rb"(\S+) ([0-9a-f]{40,64})((?: [0-9a-f]{40,64}| -){2,1000})\n")

# Runs a shell script in the sandbox, with arguments and input, and gives its output.
RunInside = Callable[[str, list[str], bytes], bytes]


class PrivateRepository:
    def __init__(self, tree: Worktree, common: Path) -> None:
        self._tree, self._top, self._common, self._ref = tree, Path(tree.path), common, f"refs/heads/{tree.branch}"
        self.place = git_path(tree.path, "").resolve()  # the worktree's real git folder, over which it is mounted
        self.folder = self.place / "swarm-sandbox"
        self._record = self.place / "swarm-sandbox.json"  # the stamps of both, when they last agreed
        self._refs = ""
        self.folder.mkdir(exist_ok=True)

    def update(self, run: RunInside, *, is_starting: bool) -> None:
        """Bring across whatever has changed on one side. If both have, the real one wins: the files are the same."""
        with locked(self.place / "swarm-sandbox.lock", 600):
            last = json.loads(self._record.read_bytes()) if self._record.exists() else {}
            if not is_starting and last.get("private") == self._private_stamps():
                return
            if not is_starting:
                self.share_refs()
            now = {"real": self._real_stamps(), "private": self._private_stamps()}
            if now["real"] != last.get("real") or not os.path.lexists(self.folder / "HEAD"):
                run(_FILL, [str(self.place)], self._archive())
                now["private"] = self._private_stamps()
                (self.place / REBASING_IN_SANDBOX).unlink(missing_ok=True)
            elif now["private"] != last.get("private"):
                self._take(run(_READ, [str(self.place), self._tree.branch, git(self._top, "rev-parse", "HEAD")], b""))
                self.share_refs()
                now["real"] = self._real_stamps()
            if now != last:
                replace_file(self._record, json.dumps(now), durable=False)

    def _private_stamps(self) -> str:
        names = ("HEAD", "logs/HEAD", self._ref, "refs/heads", "refs/stash", *_UNDER_WAY)
        return str([stamp_of(self.folder / name) for name in names])

    def _real_stamps(self) -> str:
        tip = self._refs.partition(f" {self._ref}\n")[0][-40:]
        files = [self.place / name for name in ("HEAD", "logs/HEAD", "MERGE_HEAD")]  # which `git gc` may write anew
        return str([tip, *(file.read_bytes().rstrip().splitlines()[-1:] if file.exists() else None for file in files)])

    def share_refs(self) -> Path:
        """A file with the real repository's branches and tags as they are now, for the private one's packed-refs."""
        file, before = self.place / "swarm-packed-refs", self._refs
        self._refs = re.sub(r"(?m)^\w+ refs/(stash|worktree/.*)\n", "", attempt(self._top, "show-ref").stdout)
        if self._refs != before or not file.exists():
            replace_file(file, os.fsencode(self._refs), durable=False)
        return file

    def _archive(self) -> bytes:
        branch = current_branch(self._top)
        texts = {
            "HEAD": f"ref: refs/heads/{branch}" if branch else git(self._top, "rev-parse", "HEAD"),
            self._ref: attempt(self._top, "rev-parse", "--verify", "--quiet", self._ref).stdout.strip(),
            "config": self._settings(),
            "objects/info/alternates": str(self._common / "objects"),
        }
        copied = [*self.place.glob("index"), *self.place.glob("sharedindex.*"), *self.place.glob("MERGE_*")]
        with io.BytesIO() as data:
            with tarfile.open(fileobj=data, mode="w") as archive:
                for file in [*copied, *self._common.glob("shallow")]:
                    archive.add(file, file.name)
                for name, text in texts.items():
                    entry, content = tarfile.TarInfo(name), os.fsencode(f"{text}\n")
                    entry.size, entry.mtime = len(content), 1e9
                    archive.addfile(entry, io.BytesIO(content))
            return data.getvalue()

    def _settings(self) -> str:
        """The person's, without signing, whose keys are hidden. A commit is signed when it lands."""
        ident = re.fullmatch(r"(.+) <(.*)> .*\n", attempt(self._top, "var", "GIT_COMMITTER_IDENT").stdout)
        name, email = ident.groups() if ident else (SWARM_IDENTITY[f"GIT_AUTHOR_{part}"] for part in ("NAME", "EMAIL"))
        hashes = git(self._top, "rev-parse", "--show-object-format")
        lines = [
            f"[include]\npath = {json.dumps(str(self._common / 'config'), ensure_ascii=False)}",
            "[core]\nrepositoryformatversion = 1\nbare = false\nlogAllRefUpdates = true\nfsmonitor = false",
            f"[extensions]\nobjectformat = {hashes}",
            "[user]\nname = {}\nemail = {}".format(*(json.dumps(text, ensure_ascii=False) for text in (name, email))),
            "[commit]\ngpgsign = false\n[tag]\ngpgsign = false\n[gc]\nauto = 0\npackRefs = false\n[maintenance]\nauto "
            "= false",
        ]
        return "\n".join(lines)

    def _take(self, printed: bytes) -> None:
        if not (heading := _HEADING.match(printed)):
            raise SwarmError("git cannot read its HEAD")
        state, head, tip, merging, *others = (field.strip("-") for field in os.fsdecode(heading[0]).split())
        git(self._top, "unpack-objects", "-q", "--strict", stdin=printed[heading.end() :])
        for commit in filter(None, (head, tip, merging, *others)):
            git(self._top, "cat-file", "commit", commit)
        merge_head = self.place / "MERGE_HEAD"
        was = (git(self._top, "rev-parse", "HEAD"), merge_head.read_text().strip() if merge_head.exists() else "")
        if tip:
            git(self._top, "update-ref", "-m", "in the sandbox", self._ref, tip)
        if state == self._ref:
            git(self._top, "symbolic-ref", "HEAD", self._ref)
        else:
            git(self._top, "update-ref", "--no-deref", "HEAD", head)
        old = set(git(self._top, "for-each-ref", "--format=%(objectname)", KEPT_FROM_SANDBOX).split())
        steps = [f"delete {KEPT_FROM_SANDBOX}/{commit}\n" for commit in old - set(others)]
        steps += [f"create {KEPT_FROM_SANDBOX}/{commit} {commit}\n" for commit in set(others) - old - {""}]
        if steps:
            git(self._top, "update-ref", "--stdin", stdin="".join(steps))
        if (head, merging) != was:
            git(self._top, "reset", "--quiet", "--no-refresh")
            if merging:
                replace_file(merge_head, merging)
        if state == "rebasing":
            (self.place / REBASING_IN_SANDBOX).touch()
        elif is_rebasing(self._top):
            (self.place / REBASING_IN_SANDBOX).unlink(missing_ok=True)
