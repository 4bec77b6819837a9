"""The programs that only read, each with the flags that keep it so. An unknown flag proves nothing."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Literal

from swarm.permissions.shell.syntax import NotPlain


@dataclass(frozen=True)
class Program:
    """`flags` lists `-abc` clusters and `--long` names; a trailing `=` takes a value, and `=?` may."""

    operands: Literal["text", "names", "contents", "none"]
    flags: str = ""
    counts: bool = False  # takes a bare number as a flag, as in `head -20`
    most_operands: int | None = None
    glued: str = ".*"  # the values that it reads as getopt would when they follow a short flag directly

    def arity(self, flag: str) -> str:
        for known in self.flags.split():
            name, equals, optional = known.partition("=")
            if name == flag or (not name.startswith("--") and not flag.startswith("--") and flag[1] in name[1:]):
                return equals + optional
        raise NotPlain


@dataclass
class Invocation:
    flags: list[tuple[str, str | None]] = field(default_factory=list)
    operands: list[str] = field(default_factory=list)

    def has(self, *names: str) -> bool:
        return any(flag in names for flag, _ in self.flags)

    def values(self, *names: str) -> list[str]:
        return [value for flag, value in self.flags if flag in names and value is not None]


def read_arguments(program: Program, arguments: list[str], *, flags_come_first: bool = False) -> Invocation:
    """GNU's programs take a flag anywhere. To Apple's, all that follows the first operand is an operand."""
    call = Invocation()
    rest = iter(arguments)
    for argument in rest:
        if argument == "--":
            call.operands += rest
        elif argument == "-" or not argument.startswith("-"):
            call.operands += [argument, *rest] if flags_come_first else [argument]
        elif not (program.counts and re.fullmatch(r"-[0-9]+", argument)):
            call.flags += _flags(program, argument, rest)
    if len(call.operands) > (0 if program.operands == "none" else program.most_operands or len(arguments)):
        raise NotPlain
    return call


def _flags(program: Program, argument: str, rest: Iterator[str]) -> Iterator[tuple[str, str | None]]:
    def following() -> str:
        if (value := next(rest, None)) is None:
            raise NotPlain
        return value

    if argument.startswith("--"):
        flag, equals, value = argument.partition("=")
        arity = program.arity(flag)
        if equals and not arity:
            raise NotPlain
        yield flag, value if equals else following() if arity == "=" else None
        return
    for at, letter in enumerate(argument[1:], 2):
        if arity := program.arity(f"-{letter}"):
            if argument[at:] and not re.fullmatch(program.glued, argument[at:], re.DOTALL):
                raise NotPlain
            yield f"-{letter}", argument[at:] or (following() if arity == "=" else None)
            return
        yield f"-{letter}", None


_MATCHING = (
    "-ABCme= --after-context= --before-context= --context= --max-count= --regexp= --ignore-case --invert-match "
    "--line-number --count --files-with-matches --files-without-match --only-matching --word-regexp --line-regexp "
    "--fixed-strings --with-filename --no-filename --quiet --no-messages --text --null --byte-offset"
)
_GREP = Program(
    "contents",
    f"{_MATCHING} -EFGPivnclLowxHhqsaIbrZ --extended-regexp --perl-regexp --recursive --include= --exclude= "
    "--exclude-dir= --color=? --colour=? --binary-files=",
    counts=True,
)
_ENDS = Program("contents", "-qv -nc= --lines= --bytes= --quiet --verbose", counts=True)
_SUM = Program("contents", "-bt")
# The flags of rg that choose files. They are handed to `rg --files` to learn what it would read.
RG_CHOOSERS = "-u. -gtT= --hidden --no-ignore --no-ignore-vcs --glob= --iglob= --type= --type-not= --max-depth="

PROGRAMS: dict[str, Program] = {
    "true": Program("none"),
    "false": Program("none"),
    "pwd": Program("none", "-LP"),
    "whoami": Program("none"),
    "nproc": Program("none"),
    "date": Program("none", "-uR -I=?"),
    "uname": Program("none", "-asrmno"),
    "basename": Program("text", "-a -s="),
    "dirname": Program("text"),
    "which": Program("text", "-a"),
    "tr": Program("text", "-cds"),
    "ls": Program(
        "names",
        "-1aABcCdFgGhiklmnopqQrRsStuUvxX --all --almost-all --human-readable --recursive --reverse --directory "
        "--classify --group-directories-first --full-time --color=? --sort= --time-style= --ignore=",
    ),
    "tree": Program("names", "-adfFhisC -LIP= --dirsfirst --noreport --gitignore --prune", glued=""),
    "du": Program("names", "-abchkmsx -d= --max-depth= --summarize --human-readable --apparent-size --exclude="),
    "stat": Program("names", "-t -c= --format="),
    "realpath": Program("names", "-ems"),
    "readlink": Program("names", "-efmn"),
    "cat": Program("contents", "-AbeEnstTv --number"),
    "tac": Program("contents"),
    "rev": Program("contents"),
    "head": _ENDS,
    "tail": _ENDS,
    "nl": Program("contents", "-bnsvw="),
    "wc": Program("contents", "-clLmw --lines --words --bytes --chars"),
    "file": Program("contents", "-bi --brief --mime --mime-type"),
    "sort": Program("contents", "-bdfghMnrsuV -kt= --numeric-sort --reverse --unique --key= --field-separator="),
    # A second operand of uniq is a file that it writes.
    "uniq": Program("contents", "-cdiu -fsw= --count --repeated --unique --ignore-case", most_operands=1),
    "cut": Program("contents", "-s -bcdf= --delimiter= --fields= --characters= --complement"),
    "paste": Program("contents", "-s -d="),
    "comm": Program("contents", "-123"),
    "cmp": Program("contents", "-ls"),
    "column": Program("contents", "-t -s="),
    "diff": Program("contents", "-abBciqsuwy -U= --brief --unified=? --color=?"),
    "md5sum": _SUM,
    "sha1sum": _SUM,
    "sha256sum": _SUM,
    "sed": Program("contents", "-nEr -e= --quiet --silent --regexp-extended --expression="),
    "grep": _GREP,
    "egrep": _GREP,
    "fgrep": _GREP,
    "rg": Program(
        "contents",
        f"{_MATCHING} {RG_CHOOSERS} -FPUSsivnNclowxHIqabp0 -Mr= --smart-case --case-sensitive --multiline --pcre2 "
        "--multiline-dotall --heading --no-heading --no-line-number --column --vimgrep --json --stats --trim --files "
        "--count-matches --color= --sort= --max-columns= --replace=",
        glued="[^=].*",
    ),
}

# With --version, these run nothing that the project chooses. pytest, yarn, pnpm, go and mvn, for example, do.
_TELL_THEIR_VERSION = (
    *("python", "python3", "pip", "pip3", "uv", "ruff", "node", "npm", "deno", "cargo", "rustc", "ruby", "perl", "php"),
    *("java", "javac", "gcc", "g++", "cc", "clang", "make", "cmake", "git", "bash", "docker", "curl", "jq", "psql"),
    *("sqlite3", "find"),
)


def asks_for_version(name: str, arguments: list[str]) -> bool:
    name = re.sub(r"^python3\.[0-9]+$", "python3", name)
    is_short = (name, *arguments) in (("node", "-v"), ("npm", "-v"), ("python", "-V"), ("python3", "-V"))
    return is_short or (arguments == ["--version"] and name in (*_TELL_THEIR_VERSION, *PROGRAMS))


_ADDRESS = r"(?:[0-9]+|\$|/[^/\\\[\n]*/)"
_SUBSTITUTE = r"s/[^/\\\[\n]*/[^/\\\n]*/[gip]*"
_SED_STEP = rf" *(?:{_ADDRESS}(?:,(?:{_ADDRESS}|\+[0-9]+))?)? *(?:[pdq=]|{_SUBSTITUTE}) *"
SED_SCRIPT = re.compile(rf"(?>{_SED_STEP})(?:;(?>{_SED_STEP}))*;?")

FIND_ALONE = ("-print", "-print0", "-prune", "-empty", "-not", "-a", "-and", "-o", "-or", "-ls", "-quit", "(", ")", "!")
FIND_WITH_VALUE = (
    *("-name", "-iname", "-path", "-ipath", "-wholename", "-regex", "-iregex", "-type", "-maxdepth", "-mindepth"),
    *("-size", "-mtime", "-mmin", "-perm", "-printf"),
)
