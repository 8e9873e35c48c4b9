"""Reports, tables and event files, as the programs that read them see them."""

import csv
import json
import shutil

import pytest
from browser import Browser
from scipy import stats
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tensorboard.backend.event_processing.plugin_event_accumulator import EventAccumulator as WatchingAccumulator

SMALL = ["rounds=2", "data.limit=240", "split.clients=3", "model.list=htcnn8-0", "model.features=16"]
ODD_CLASS = "<img src=x onerror=alert(1)>\"'&amp;"
ODD_CLIENT = '=HYPERLINK("x"),</title><script>alert(1)</script>'


def settings(*assignments):
    return [word for assignment in assignments for word in ("--set", assignment)]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if program is None:
        pytest.skip("it needs Chromium on the PATH")
    browser = Browser(program, tmp_path_factory.mktemp("profile"))
    yield browser
    browser.close()


@pytest.fixture(scope="module")
def compared(medley, root, tmp_path_factory):
    """A comparison whose folder, first class and first client have names that would be markup or formulas."""
    folder = tmp_path_factory.mktemp("runs") / "a <b> #1"
    command = ["compare", root / "examples/demo.toml", "--methods", "fedre", "--seeds", 3, "--out", folder]
    medley(*command, *settings(*SMALL))
    for file in folder.glob("*/run.json"):
        origin = json.loads(file.read_text())
        origin["class_names"] = [ODD_CLASS, *map(str, range(1, 10))]
        origin["clients"][0]["name"] = ODD_CLIENT
        file.write_text(json.dumps(origin))
    medley("report", folder / "fedre-seed1")
    medley("report", folder)
    return folder


@pytest.mark.parametrize("width", [1280, 360])
@pytest.mark.parametrize("page", ["report.html", "fedre-seed1/report.html"])
def test_a_page_fits_its_screen_fetches_nothing_and_keeps_names_as_text(browser, compared, page, width):
    browser.open(compared / page, width)
    assert browser.evaluate("document.documentElement.scrollWidth") <= width
    assert browser.evaluate("document.querySelector('h1').getBoundingClientRect().bottom") < 300
    requests = [event["request"]["url"] for event in browser.seen("Network.requestWillBeSent")]
    assert [url for url in requests if not url.startswith("data:")] == [(compared / page).as_uri()]
    assert browser.seen("Log.entryAdded") == []
    assert browser.evaluate("document.querySelectorAll('script, img').length") == 0
    text = browser.text()
    for part in (ODD_CLASS, ODD_CLIENT, "majority guess", "Class mix", "Confusion matri", "Calibration", "traffic"):
        assert part in text


def test_a_curve_ends_at_its_accuracy_on_the_axis(browser, compared):
    browser.open(compared / "fedre-seed1/report.html")
    drawn = browser.evaluate("""(() => {
        const plot = document.querySelector('.plot');
        const middle = node => (box => box.top + box.height / 2)(node.getBoundingClientRect());
        const values = [...plot.querySelectorAll('text.y')].map(label => parseFloat(label.textContent));
        const lines = [...plot.querySelectorAll('line')].map(middle);
        const path = plot.querySelector('path');
        const end = path.getPointAtLength(path.getTotalLength()).matrixTransform(path.getScreenCTM());
        return values[0] + (values.at(-1) - values[0]) * (end.y - lines[0]) / (lines.at(-1) - lines[0]);
    })()""")
    summary = json.loads((compared / "fedre-seed1/summary.json").read_text())
    assert drawn == pytest.approx(100 * summary["accuracy"], abs=0.3)


def test_an_open_page_follows_its_run(browser, compared, medley, tmp_path):
    run = shutil.copytree(compared / "fedre-seed2", tmp_path / "run")
    config = run / "config.toml"
    config.write_text(config.read_text().replace("\nrounds = 2\n", "\nrounds = 3\n"))
    medley("report", run)
    browser.open(run / "report.html")
    assert "has done 2 of 3 rounds" in browser.text()
    medley("resume", run)
    browser.events.clear()
    if "has done" in browser.text():
        browser.await_load()
    assert "accuracy in 3 rounds" in browser.text()


@pytest.mark.parametrize(
    ("method", "more", "shown"),
    [
        ("rahfl", ["method.rahfl.pretrain_epochs=1", "train.batch=16"], "document.querySelector('.heat td[style]')"),
        (
            "fedktl",
            ["method.fedktl.generator=small", "method.fedktl.small_steps=2"],
            "document.querySelector('img').naturalWidth > 0",
        ),
    ],
)
def test_a_method_shows_what_it_shared(browser, medley, root, tmp_path, method, more, shown):
    public = [f"data.public={root / 'data/fashion-public'}", "data.public_limit=32"]
    chosen = settings(*SMALL, "rounds=1", f"method.name={method}", *public, *more)
    medley("run", root / "examples/demo.toml", "--out", tmp_path / "run", *chosen)
    browser.open(tmp_path / "run/report.html")
    section = "[...document.querySelectorAll('section')].find(s => s.innerText.startsWith('What was shared'))"
    assert browser.evaluate(f"Boolean((document => {shown})({section}))")


def test_the_intervals_are_scipys(compared):
    def accuracies(method):
        return [json.loads((compared / f"{method}-seed{s}/summary.json").read_text())["accuracy"] for s in (1, 2, 3)]

    row = {row["method"]: row for row in csv.DictReader((compared / "results.csv").open())}["fedre"]
    own = stats.ttest_1samp(accuracies("fedre"), 0).confidence_interval()
    paired = stats.ttest_rel(accuracies("fedre"), accuracies("local")).confidence_interval()
    assert [float(row[key]) for key in ("low", "high")] == pytest.approx(list(own))
    assert [float(row[key]) for key in ("difference_low", "difference_high")] == pytest.approx(list(paired))


def test_a_clients_name_is_one_cell_of_text(compared):
    assert next(csv.DictReader((compared / "clients.csv").open()))["name"] == "'" + ODD_CLIENT


def test_tensorboard_reads_each_round_once_after_a_resume(compared, medley, tmp_path):
    run = shutil.copytree(compared / "fedre-seed3", tmp_path / "run")
    watching = WatchingAccumulator(str(run / "tensorboard"))
    assert [event.step for event in watching.Reload().Tensors("accuracy")] == [1, 2]
    for manifest in (run / "checkpoints").glob("round-*.json"):
        manifest.unlink()  # as if killed before its first checkpoint, so that rounds 1 and 2 are played again
    for rounds in (3, 4):
        medley("resume", run, "--rounds", rounds)
        assert [event.step for event in watching.Reload().Tensors("accuracy")] == list(range(1, rounds + 1))

    lines = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    events = EventAccumulator(str(run / "tensorboard"), purge_orphaned_data=False).Reload()
    assert [event.step for event in events.Scalars("accuracy")] == [1, 2, 3, 4]
    assert [event.value for event in events.Scalars("accuracy")] == pytest.approx([line["accuracy"] for line in lines])
    losses = [line["losses"]["cross_entropy"] for line in lines]
    assert [event.value for event in events.Scalars("losses/cross_entropy")] == pytest.approx(losses)
