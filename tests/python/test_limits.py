"""Input past a limit is refused before it is held in memory. bench/limits.py times the same refusals."""

import resource
import sys

import pytest


@pytest.fixture
def past_limits(root):
    sys.path.insert(0, str(root / "bench"))
    import limits

    return limits


def cap_memory():
    resource.setrlimit(resource.RLIMIT_DATA, (500 << 20, 500 << 20))


@pytest.mark.parametrize(
    "case", ["bytes", "gzip", "parquet", "row", "columns", "classes", "clients", "array", "arrays", "pixels"]
)
def test_a_limit_is_named_under_a_cap_on_memory(study, past_limits, case):
    config = past_limits.write_case(case, study.folder)
    assert "limit" in study("check", config, status=2, preexec_fn=cap_memory).stderr


def test_what_is_echoed_is_cut_short_and_cannot_steer_a_terminal(study):
    study.path("long.toml").write_text("k" * 900_000 + " = 1\n")
    assert len(study("check", "long.toml", status=2).stderr) < 1000
    study.table("t.csv", x=study.noise(), label=["ill\u202e", "well\x9b"] * 200)
    said = study.check("t.csv") + study.init("t.csv")[0] + study.run("t.csv", rounds=1).printed
    assert "ill\\u202e" in said
    assert "\u202e" not in said
