"""Every figure in docs/performance.md. Each is measured in a clean world, as the tests are."""

import sys
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
