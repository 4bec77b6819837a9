"""The variables that config.toml names as the keys of providers.

The launcher is started before any parser is loaded, and a key must stay private while the file is broken. So this reads
the text, and does not parse it.
"""

import re
from contextlib import suppress
from pathlib import Path


def key_names(home: Path) -> list[str]:
    with suppress(OSError):
        text = (home / "config.toml").read_text(encoding="utf-8", errors="replace")
        return re.findall(r"""(?m)^[^#\n]*?key_env["']?\s*=\s*["']+(\w+)""", text.replace(",", "\n"))
    return []
