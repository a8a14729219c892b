"""All of Bongard-Classic from its files and an empty store, and one problem, each as a new process."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CLASSIC = Path(os.environ.get("CTX_TEST_DATA", Path(__file__).parents[2] / "shared" / "data"), "classic")
JOBS = {"all": (["eval", CLASSIC], 231), "one": (["solve", CLASSIC / "p023"], 1)}


@pytest.mark.skipif(not CLASSIC.is_dir(), reason="set CTX_TEST_DATA to a folder that holds classic")
@pytest.mark.parametrize("job", JOBS)
def test_classic(compare, job, tmp_path):
    arguments, problems = JOBS[job]
    command, cold = [sys.executable, "-m", "ctx_cli", *arguments], os.environ | {"CTX_CACHE_DIR": str(tmp_path)}
    compare(lambda: subprocess.run(command, check=True, capture_output=True, env=cold), items=problems, slow=True)
