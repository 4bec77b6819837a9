"""The block at the top of an agent definition."""

import re
from contextlib import suppress

import yaml

_KEYS = "name|description|tools|disallowedTools|model|effort|permissionMode|isolation|color"


def read_front_matter(text: str) -> dict[str, object]:
    """Many real files are not YAML, mostly for a colon in the description. Those are read key by key."""
    with suppress(yaml.YAMLError):
        if isinstance(whole := yaml.load(text, yaml.BaseLoader), dict):
            return whole
    fields: dict[str, object] = {}
    for key, value in re.findall(rf"(?ms)^({_KEYS}):(.*?)(?=^(?:{_KEYS}):|\Z)", text):
        if key != "description":  # only that runs on over lines that look like keys
            value = re.split(r"\n[\w-]+:", value)[0]
        fields[key] = value.strip()
        with suppress(yaml.YAMLError):
            if isinstance(parsed := yaml.load(value, yaml.BaseLoader), str | list):
                fields[key] = parsed
    return fields
