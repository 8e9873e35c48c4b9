"""No file is left out, merged or given a role for its name unless that is said, with the key that changes it."""

import numpy as np
import pytest
from studies import line_with


@pytest.mark.parametrize(
    "names",
    [
        ("basel", "notes_sion", "licensed_practice"),
        ("Lille", "Val-d-Oise", "Test Valley"),
        ("Dev Nagar", "Training Hospital", "Readme Road"),
    ],
)
def test_each_file_is_a_client_under_its_own_name(study, names):
    for name in names:
        study.clinic(f"sites/{name}.csv")
    assert study.run("sites", natural=True, rounds=1).sizes == dict.fromkeys(names, (60, 20))


def test_words_mark_sides_where_they_pair_files_up(study):
    for name in ("Lille_train", "Lille_test", "Val-d-Oise", "Nancy_train"):
        study.clinic(f"sites/{name}.csv")
    assert study.run("sites", natural=True, rounds=1).sizes == {
        "Lille": (80, 80),
        "Nancy": (80, 0),
        "Val-d-Oise": (80, 0),
    }
    for said in (study.check("sites", natural=True), study.init("sites")[0]):
        assert line_with(said, "Lille_test.csv", "held out", "data.sides_in_names")
    assert len(study.run("sites", natural=True, rounds=1, data__sides_in_names=False).sizes) == 4


def test_files_that_are_not_used_are_named(study):
    for name in ("a.csv", "b.csv", "c.txt", "d.json"):
        study.clinic(f"sites/{name}")
    study.path("sites/notes.csv").write_text("who,what\nme,rang the ward\n")
    for said in (study.run("sites", natural=True, rounds=1).said, study.init("sites")[0]):
        for name in ("c.txt", "d.json", "notes.csv"):
            assert line_with(said, name, "not used", "data.files")
    chosen = study.run("sites", natural=True, rounds=1, data__files=["*.csv", "*.txt"], data__exclude=["notes.*"])
    assert list(chosen.sizes) == ["a", "b", "c"]
    assert "warning" not in chosen.said


def test_a_table_called_notes_is_data(study):
    study.clinic("notes.csv")
    assert "80 samples" in study.check("notes.csv")


@pytest.mark.parametrize("classes", [("bus", "car", "train"), ("exam", "test", "train")])
def test_a_class_may_be_called_train(study, classes):
    for name in classes:
        study.images(f"flat/{name}", 8)
        study.images(f"sided/train/{name}", 8)
        study.images(f"sided/test/{name}", 2)
    assert study.run("flat", rounds=1).classes == list(classes)
    sided = study.run("sided", rounds=1, split__clients=1, split__keep_sides=True)
    assert (sided.classes, list(sided.sizes.values())) == (list(classes), [(24, 6)])


@pytest.mark.parametrize("patient", ["{kind}{number}", "patient_{number}"])
def test_patients_inside_classes_are_groups(study, patient):
    for kind in ("benign", "malignant"):
        for number in range(8):
            study.images(f"scans/{kind}/{patient.format(kind=kind[0], number=number)}", 5)
    assert line_with(study.check("scans", status=2), '["class", "group"]', '["client", "class"]')
    assert study.init("scans")[1]["data"]["folders"] == ["class", "group"]
    grouped = study.run("scans", rounds=1, data__folders=["class", "group"])
    assert grouped.classes == ["benign", "malignant"]
    assert all(count % 5 == 0 for size in grouped.sizes.values() for count in size)


def test_arrays_that_are_not_used_are_named(study):
    np.savez(study.path("a.npz"), x=np.c_[study.noise(), study.noise()], y=study.coins(), weights=study.noise())
    assert line_with(study.check("a.npz"), "weights", "not used")
