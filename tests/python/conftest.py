"""What the cross-checks against other programs share. `./dev test` runs them after the C++ tests."""

import subprocess
import sys
from pathlib import Path

import pytest
from programs import BIN
from studies import Study

ROOT = Path(__file__).resolve().parents[2]
sys.path.insert(0, str(ROOT / "bridge"))


@pytest.fixture(scope="session")
def root():
    return ROOT


@pytest.fixture(scope="session")
def shared():
    """The folder of real data beside the checkout."""
    folder = ROOT.parent / "shared"
    if not folder.is_dir():
        pytest.skip("it needs the data in ../shared")
    return folder


@pytest.fixture(scope="session")
def medley():
    """Runs one of the built programs, checks its exit status unless that is None, and returns the finished process."""

    def run(*arguments, program="medley", status=0, **options):
        command = [BIN / program, *map(str, arguments)]
        done = subprocess.run(command, capture_output=True, text=True, check=False, **options)
        assert status in (None, done.returncode), done.stderr
        return done

    return run


@pytest.fixture
def study(medley, tmp_path):
    return Study(medley, tmp_path)
