"""What the cross-checks against other programs share. `./dev test` runs them after the C++ tests."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from programs import BIN
from safetensors import safe_open
from safetensors.torch import load_file, save_file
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


@pytest.fixture
def compute(medley, tmp_path):
    """Runs an architecture or a graph's file in medley. Returns what tests/programs/run_network.cpp wrote."""

    def run(network, inputs, weights=None, vocabulary=0):
        given, result = tmp_path / "in.safetensors", tmp_path / "out.safetensors"
        save_file({"inputs": inputs} | (weights or {}), given)
        medley(network, given, result, vocabulary, program="run_network")
        with safe_open(result, "pt") as file:
            graph = json.loads(file.metadata()["graph"])
        tensors = {name: tensor.clone() for name, tensor in load_file(result).items()}
        given.unlink()
        result.unlink()
        return graph, tensors

    return run
