"""Made-up files in a folder, and what medley says of them."""

import csv
import json
import tomllib
from dataclasses import dataclass

import numpy as np
from PIL import Image


@dataclass
class Run:
    said: str
    printed: str
    summary: dict
    origin: dict
    page: str

    @property
    def classes(self):
        return self.origin["class_names"]

    @property
    def sizes(self):
        return {client["name"]: (client["train_samples"], client["test_samples"]) for client in self.summary["clients"]}


class Study:
    def __init__(self, medley, folder):
        self.medley = medley
        self.folder = folder
        self.random = np.random.default_rng(7)
        self.runs = 0

    def __call__(self, *arguments, **options):
        return self.medley(*arguments, cwd=self.folder, **options)

    def coins(self, rows=400):
        return self.random.integers(0, 2, rows)

    def noise(self, rows=400):
        return self.random.normal(size=rows).round(4)

    def path(self, name):
        path = self.folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        return path

    def table(self, name, **columns):
        with self.path(name).open("w", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])

    def clinic(self, name, rows=80):
        self.table(name, x=self.noise(rows), z=self.noise(rows), label=self.coins(rows))

    def images(self, folder, count, low=0, high=256, dtype=np.uint8):
        for number in range(count):
            pixels = self.random.integers(low, high, (16, 16)).astype(dtype)
            Image.fromarray(pixels).save(self.path(f"{folder}/{number}.png"))

    def config(self, path, **keys):
        """Keys are written with __ for the dot. Data that names no clients is dealt to two."""
        settings = {"rounds": 12, "method.name": "local", "data.path": path}
        if not keys.pop("natural", False):
            settings |= {"split.scheme": "iid", "split.clients": 2}
        settings |= {key.replace("__", "."): value for key, value in keys.items()}
        text = "".join(f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in settings.items())
        self.path("study.toml").write_text(text)
        return "study.toml"

    def run(self, path, **keys):
        return self.run_config(self.config(path, **keys))

    def run_config(self, config, *more):
        self.runs += 1
        out = self.folder / f"run{self.runs}"
        done = self("run", config, "--out", out, *more)
        summary, origin = (json.loads((out / name).read_text()) for name in ("summary.json", "run.json"))
        return Run(done.stderr, done.stdout, summary, origin, (out / "report.html").read_text())

    def check(self, path, status=0, **keys):
        done = self("check", self.config(path, **keys), status=status)
        return done.stdout + done.stderr

    def init(self, path):
        """What it prints, and the config that it writes, as first.toml."""
        self.path("first.toml").unlink(missing_ok=True)
        printed = self("init", "--from", path, "--out", "first.toml").stdout
        return printed, tomllib.loads(self.path("first.toml").read_text())


def line_with(text, *parts):
    """Whether one line of the text has all the parts."""
    return any(all(part in line for part in parts) for line in text.splitlines())
