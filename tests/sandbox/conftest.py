import shutil

import pytest


@pytest.fixture(autouse=True)
def _bubblewrap():
    if not shutil.which("bwrap"):
        pytest.skip("needs bubblewrap")
