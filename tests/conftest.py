import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from foveate.cli import execute
from tests.support import make_store

# With torch and numba loaded, a full collection takes seconds.
gc.set_threshold(100_000)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = Path(os.environ.get("FOVEATE_TEST_DATA", "unset"))
    if not (folder / "data" / "osie").is_dir():
        pytest.skip("FOVEATE_TEST_DATA does not name a folder with the public data sets")
    return folder.absolute()


@pytest.fixture
def sample(tmp_path):
    """A store of mixed sizes with images, saliency and fixations, and the arrays that went into it."""
    return make_store(tmp_path)


@pytest.fixture
def command(capsys):
    """Run a command line in this process. Returns its status, its output and its messages."""

    def run(*arguments):
        capsys.readouterr()
        status = execute([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def refused(command):
    """Run a command line that must fail with one line, and return that line."""

    def run(*arguments):
        status, _, messages = command(*arguments)
        causes = [line for line in messages.splitlines() if line.startswith("foveate: ")]
        assert (status, len(causes)) == (1, 1), messages
        assert "Traceback" not in messages
        return causes[0]

    return run
