import os
import sys
from pathlib import Path

pytest_plugins = ["pytester"]

# With it, every pytest that a test starts would share one cache folder.
os.environ.pop("TOX_ENV_DIR", None)

TESTS = Path(__file__).parent / "tests"


def pytest_ignore_collect(collection_path, config):
    """`-m windows` imports only the files that use the mark, since Windows cannot import some of the others."""
    if collection_path == TESTS / "windows" and sys.platform != "win32":
        return True
    if config.option.markexpr == "windows" and collection_path.is_relative_to(TESTS):
        files = collection_path.rglob("test_*.py") if collection_path.is_dir() else [collection_path]
        if not any(b"mark.windows" in file.read_bytes() for file in files):
            return True
    return None
