"""Finished measurements, kept as one JSON file each in a folder for the conditions under which they were taken."""

import hashlib
import json
import math
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import machine
from timing import Failure, Result

BY_HAND = "by-hand-"


class Records:
    """Another config, setting or CPU gets another folder, so a table never mixes them."""

    def __init__(self, root: Path, config: Path, settings: Sequence[str]) -> None:
        conditions = json.dumps([config.read_text(), settings, machine.description()])
        self.folder = root / f"{config.stem}-{hashlib.sha256(conditions.encode()).hexdigest()[:8]}"
        self.folder.mkdir(parents=True, exist_ok=True)
        self.run = self.folder / "run"  # what the peers need of medley's run folder

    def has(self, key: str) -> bool:
        return (self.folder / f"{key}.json").exists()

    def read(self, key: str) -> dict[str, Any]:
        record: dict[str, Any] = json.loads((self.folder / f"{key}.json").read_text())
        return record

    def write(self, key: str, record: dict[str, Any]) -> None:
        partial = self.folder / f"{key}.partial"
        partial.write_text(json.dumps(record, indent=1) + "\n")
        partial.replace(self.folder / f"{key}.json")

    def forget(self, key: str) -> None:
        (self.folder / f"{key}.json").unlink(missing_ok=True)

    def result(self, key: str) -> Result:
        return Result(**self.read(key)["result"])

    def hand_timed(self) -> list[Result]:
        return [self.result(file.stem) for file in sorted(self.folder.glob(f"{BY_HAND}*.json"))]

    def enter(self, file: Path) -> None:
        result = read_hand_timed(file)
        self.write(BY_HAND + "".join(filter(str.isalnum, result.name.lower())), {"result": asdict(result)})


def read_hand_timed(file: Path) -> Result:
    try:
        result = Result(**json.loads(file.read_text()))
        if not (isinstance(result.name, str) and result.name and result.seconds):
            raise ValueError("it has no name, or no rounds")
        if not all(0 < figure < math.inf for figure in [*result.seconds, result.peak_bytes]):
            raise ValueError("times and memory must be above 0")
        if not all(0 <= accuracy <= 1 for accuracy in [*result.accuracies]):
            raise ValueError("accuracies must be from 0 to 1")
    except (OSError, TypeError, ValueError) as error:
        raise Failure(
            f"bench: cannot enter {file}: {error}. It should be like "
            '{"name": "HtFLlib", "seconds": [1.5, 1.25], "accuracies": [0.5, 0.75], "peak_bytes": 1000000}'
        ) from error
    return result
