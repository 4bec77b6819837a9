import asyncio
import os

from swarm.tools.search import MAX_BYTES, _read_search
from swarm.workspace.processes import Launch


def test_a_search_that_has_ended_by_the_time_its_limit_is_read_is_cut_short(tmp_path):
    """No command line can time this, so the output comes from a process that waits for the search to be gone."""
    script = "import os, time\nsearch = os.getpid()\nif not os.fork():\n os.setsid()\n"
    script += f" while os.path.exists(f'/proc/{{search}}'): time.sleep(0.01)\n print('x' * {MAX_BYTES})"
    launch = Launch(["python3", "-c", script], {"PATH": os.environ["PATH"]})
    assert asyncio.run(_read_search(launch, tmp_path)) == ("x" * MAX_BYTES, False)
