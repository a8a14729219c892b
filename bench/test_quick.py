"""`ctx find` as a whole process on a new library, with and without --quick. The models must be downloaded."""

import subprocess
import sys

import pytest
from search_sets import DATA, SETS

LIBRARIES = {"common": (["actions"], "cycling"), "rare": (SETS, "a painted bunting")}  # 10% and 0.5% of the images


@pytest.mark.skipif(not DATA.is_dir(), reason="set CTX_TEST_DATA")
@pytest.mark.parametrize("concept", LIBRARIES)
def test_first_search(compare, tmp_path, monkeypatch, concept):
    def find(*flags):
        monkeypatch.setenv("CTX_CACHE_DIR", str(tmp_path / f"cache{len(flags)}"))
        names, text = LIBRARIES[concept]
        command = [sys.executable, "-m", "ctx_cli", "find", *(DATA / name for name in names), "--text", text, *flags]
        subprocess.run(command, check=True, capture_output=True)

    compare(lambda: find("--quick"), {"without --quick": find}, slow=True)
