"""The block of fields at the top of an agent definition, a skill, a command or a rule."""

import re
import textwrap
from collections import defaultdict
from contextlib import suppress
from functools import lru_cache

BLOCK = re.compile(r"\s*---+[ \t]*\n(.*?)^(?:---+|\.\.\.)[ \t]*$(.*)", re.DOTALL | re.MULTILINE)
_KNOWN = (
    r"name|description|tools|(?:allowed|disallow|denied)[\w -]{0,12}|model|effort|permission[\w -]{0,5}|isolation|"
    r"color|hooks|max[-_ ]?turns|read[-_]?only|paths|globs|always[-_]?apply|argument[-_]hint|arguments|"
    r"when[-_]to[-_]use|disable[-_]model[-_]invocation|user[-_]invocable|context|agent"
)
_KEY = re.compile(
    rf"""^(?P<indent>[^\S\n]*)["']?(?P<key>{_KNOWN})["']?[^\S\n]*[:\uff1a=]""", re.MULTILINE | re.IGNORECASE
)


@lru_cache(maxsize=1024)
def split_front_matter(text: str) -> tuple[dict[str, list[object]], str]:
    """The fields and the rest. Text between two rules that holds no field is part of the rest.

    Every skill is looked at whenever one is loaded, so the result is kept. Do not change it.
    """
    parts = BLOCK.match(text)
    fields = read_front_matter(parts[1]) if parts else {}
    return (dict(fields), parts[2]) if parts and (fields or not parts[1].strip()) else ({}, text)


def plain_key(key: str) -> str:
    return re.sub("[^a-z]", "", key.lower())


def as_written(key: str, text: str) -> str:
    return next((one for one in re.findall(r"(?m)^([\w-]+) *:", text) if plain_key(one) == key), key)


def read_front_matter(text: str) -> dict[str, list[object]]:
    """Each value of each key, by the key's letters in lower case. A key may be there twice.

    Many real files are not YAML, mostly for a colon in the description. Those are read key by key.
    """
    import yaml  # here, so that a team with no such files does not carry a YAML parser

    fields: dict[str, list[object]] = defaultdict(list)
    with suppress(yaml.YAMLError, OverflowError, ValueError, RecursionError):
        if isinstance(whole := yaml.compose(text, yaml.BaseLoader), yaml.MappingNode):
            for key, value in whole.value:
                fields[plain_key(str(key.value))].append(yaml.BaseLoader("").construct_document(value))
            # An open quote or bracket can swallow the lines after it, and still be YAML.
            if all(plain_key(found["key"]) in fields for found in _KEY.finditer(text) if not found["indent"]):
                return fields
    return _key_by_key(text)


def _key_by_key(text: str) -> dict[str, list[object]]:
    import yaml

    fields: dict[str, list[object]] = defaultdict(list)
    at_margin = {plain_key(found["key"]) for found in _KEY.finditer(text) if not found["indent"]}
    # An indented `Tools:` is prose in the description.
    keys = [
        found
        for found in _KEY.finditer(text)
        if not found["indent"] or (found["key"][0].islower() and plain_key(found["key"]) not in at_margin)
    ]
    for found, end in zip(keys, [*(following.start() for following in keys[1:]), len(text)], strict=False):
        key, value = plain_key(found["key"]), text[found.end() : end]
        if key != "description":  # only that runs on over lines that look like keys
            value = re.split(r"\n[\w-]+:", value)[0]
        parsed: object = value.strip()
        with suppress(yaml.YAMLError, OverflowError, ValueError, RecursionError):
            loaded = yaml.load(textwrap.dedent(value.expandtabs(2)), yaml.BaseLoader)
            parsed = loaded if isinstance(loaded, str | list) or (loaded and key != "description") else parsed
        fields[key].append(parsed)
    return fields
