"""Real sites whose files differ in ways that do not matter, and sites that stop."""

import json
import os

import numpy as np
import pytest
from programs import federate, free_address
from studies import line_with


def provision(study, **keys):
    config = study.config("elsewhere", natural=True, split__clients=2, **{"rounds": 2, "method__name": "fedavg"} | keys)
    study("provision", config, "--address", free_address(), "--out", "kits")


def summary_of(study, files, out):
    sites = [[f"kits/site-{site}", "--data", file, "--out", f"{out}-{site}"] for site, file in enumerate(files)]
    federate(study.folder, ["kits/server", "--out", out], sites)
    return json.loads(study.path(f"{out}/summary.json").read_text())


def test_columns_are_matched_by_name(study):
    def columns():
        words = {"sex": np.resize(["f", "m"], 400), "ward": np.resize(list("abc"), 400)}
        return {"age": 50 + study.noise(), "dose": study.noise(), **words, "label": study.coins()}

    study.table("a.csv", **columns())
    second = columns()
    study.table("b.csv", **second)
    study.table("turned.csv", **{name.upper(): values for name, values in reversed(second.items())})
    provision(study, model__list=["mlp-64"])
    assert (
        summary_of(study, ["a.csv", "turned.csv"], "turned")["digest"]
        == summary_of(study, ["a.csv", "b.csv"], "same")["digest"]
    )


def test_all_sites_take_one_range_of_pixels(study):
    for site, high in (("a", 250), ("b", 1000)):
        for kind in "xy":
            study.images(f"{site}/{kind}", 10, 0, high, np.uint16)
    provision(study, model__list=["mlp-64"])
    summary_of(study, "ab", "out")
    for site in (0, 1):
        model = json.loads(study.path(f"out-{site}/model/model.json").read_text())
        assert model["preprocessing"]["reading"]["pixel_range"] == [0, 1023]


@pytest.mark.parametrize("reason", ["no label", "cannot reach"])
def test_a_site_records_why_it_stopped(study, reason):
    study.table("t.csv", x=study.noise(), label=[""] * 400 if reason == "no label" else study.coins())
    provision(study, sites__reconnect_seconds=0)
    study("join", "kits/site-0", "--data", "t.csv", "--out", "site", status=2 if reason == "no label" else 1)
    last = json.loads(study.path("site/events.jsonl").read_text().splitlines()[-1])
    assert last["event"] == "stopped"
    assert reason in last["message"]


@pytest.mark.parametrize(
    ("variable", "form"), [("HTTPS_PROXY", "http://me:secret@{}"), ("https_proxy", "{}"), ("--proxy", "http://{}")]
)
def test_the_proxy_is_used_and_named(study, variable, form):
    """Nothing listens at the proxy's address, and the server's name is left for the proxy to look up."""
    provision(study)
    proxy = free_address()
    plain = {name: value for name, value in os.environ.items() if not name.lower().endswith("_proxy")}
    flags, variables = (
        ([variable, form.format(proxy)], {"no_proxy": "invalid"})
        if variable == "--proxy"
        else ([], {variable: form.format(proxy)})
    )
    said = study(
        "status", "kits/site-0", "--address", "hub.invalid:8443", *flags, status=1, env=plain | variables
    ).stderr
    assert line_with(said, f"through the proxy {proxy}", "refused")
    assert "secret" not in said
