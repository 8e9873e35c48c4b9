"""Made-up patients with an outcome for each task, and the rows and results of a run on them."""

import io
import json

import numpy as np
import pandas as pd
from safetensors.numpy import load_file

COLUMNS = {"data__numeric": ["age", "dose"], "data__categorical": ["ward"]}
TARGETS = {
    "classification": {"data__label": "ill"},
    "regression": {"data__task": "regression", "data__label": "amount"},
    "multilabel": {"data__labels": ["ill", "tired"]},
    "survival": {"data__time": "days", "data__event": "died"},
}


def patients(rows=1200, seed=3):
    """Three sites of unlike risk. Patients come in families of four, who share some of their luck."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"site": np.repeat(["a", "b", "c"], rows // 3), "family": np.arange(rows) // 4})
    table["age"] = random.normal(60, 12, rows).round(1)
    table["dose"] = random.normal(5, 2, rows).round(2)
    table["ward"] = random.choice(["x", "y", "z"], rows, p=[0.5, 0.3, 0.2])
    luck = random.normal(0, 0.6, rows // 4).repeat(4) + table.site.map({"a": -0.5, "b": 0, "c": 0.5})
    risk = (table.age - 60) / 12 - (table.dose - 5) / 4 + 0.8 * (table.ward == "y") + luck
    table["ill"] = (risk + random.logistic(size=rows) > 0).astype(int)
    table["tired"] = ((table.dose - 5) + random.logistic(size=rows) > 0.5).astype(int)
    table["amount"] = (1e6 + 30 * (risk + random.normal(size=rows))).round(3)
    until, censored = random.exponential(100 * np.exp(-risk)), random.exponential(200, rows)
    table["days"], table["died"] = np.ceil(np.minimum(until, censored)), (until < censored).astype(int)
    return table


class Fitted:
    """A run of Commons, or of the method that the keys name, on a table with a column "site"."""

    def __init__(self, study, table, task, **keys):
        self.study, self.table = study, table
        table.to_csv(study.path("t.csv"), index=False)
        usual = {"rounds": 1, "method__name": "commons", "data__client": "site", "model__list": ["linear"]}
        keys = usual | COLUMNS | TARGETS.get(task, {}) | keys
        self.run = study.run("t.csv", natural=True, **{key: value for key, value in keys.items() if value is not None})
        self.folder = study.path(f"run{study.runs}")
        self.split = load_file(self.folder / "split.safetensors")
        self.measures = self.run.summary["measures"]

    def rows(self, *sides, client=""):
        parts = [rows for name, rows in self.split.items() if name.endswith(sides) and name.startswith(client)]
        return self.table.iloc[np.sort(np.concatenate(parts))]

    @property
    def seen(self):
        return self.rows("train", "validation")

    @property
    def coefficients(self):
        return pd.read_csv(self.folder / "coefficients.csv").set_index("term")

    def file(self, name):
        return pd.read_csv(self.folder / "performance" / name)

    def performance(self, scope="all", name=""):
        rows = json.loads((self.folder / "performance/performance.json").read_text())["rows"]
        return [row for row in rows if (row["scope"], row["name"]) == (scope, name)]

    def export(self, client=0, *flags):
        model = self.folder / "-".join(["model", str(client), *flags])
        if not model.exists():
            self.study("export", self.folder, "--client", client, "--out", model, *flags)
        return model

    def predictions(self, client=0, *flags):
        return pd.read_csv(io.StringIO(self.study("predict", self.export(client, *flags), "t.csv").stdout))

    def tested(self):
        """The test rows, with what each one's own client predicts for it."""
        parts = [self.rows("test", client=f"{client}/") for client in range(len(self.run.summary["clients"]))]
        return pd.concat(
            part.join(self.predictions(client).drop(columns="label", errors="ignore"))
            for client, part in enumerate(parts)
        )
