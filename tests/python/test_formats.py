"""Images and arrays read to the values that Pillow and NumPy give, or are refused by name."""

import json
import re

import numpy as np
import pytest
from PIL import Image, ImageOps
from safetensors import safe_open
from safetensors.numpy import load_file


@pytest.fixture
def dump_all(medley, tmp_path_factory):
    def read(mode, paths, *settings):
        folder = tmp_path_factory.mktemp("dumps")
        medley(mode, folder, *settings, *paths, program="dump_data")
        for number in range(len(paths)):
            with safe_open(folder / str(number), "np") as file:
                notes = {name: json.loads(text) for name, text in (file.metadata() or {}).items()}
            yield load_file(folder / str(number)) | notes

    return read


@pytest.fixture
def dump(dump_all):
    return lambda mode, path, *settings: next(dump_all(mode, [path], *settings))


@pytest.fixture
def refusal(dump):
    return lambda mode, path: dump(mode, path)["error"]


def shown(path):
    """What Pillow shows of a file, upright and on white, as [3, height, width]."""
    image = ImageOps.exif_transpose(Image.open(path))
    bits = path.read_bytes()[24] if path.suffix == ".png" else 8
    key = image.info.get("transparency")
    if image.mode == "I;16":  # Pillow would clip these to 255, where for colour it takes the high byte.
        values = np.asarray(image)
        image = Image.fromarray(np.where(values == key, 255, values >> 8).astype(np.uint8))
    elif key is not None and image.mode == "L":  # It scales the pixels to 8 bits, and not their transparent value.
        image.info["transparency"] = key * 255 // (2**bits - 1)
    elif key is not None and bits == 16:
        image.info["transparency"] = tuple(value >> 8 for value in key)
    white = Image.new("RGBA", image.size, "white")
    return np.asarray(Image.alpha_composite(white, image.convert("RGBA")))[..., :3].transpose(2, 0, 1)


def assert_shown_alike(ours, theirs, tolerance, name):
    assert ours.shape[1:] == theirs.shape[1:], name
    assert np.abs(ours - theirs).max() <= tolerance, name


def picture(height=24, width=40):
    noise = np.random.default_rng(1).integers(0, 256, (height // 4, width // 4, 3), dtype=np.uint8)
    return Image.fromarray(noise).resize((width, height), Image.Resampling.BICUBIC)


def test_pngsuite(shared, dump_all, refusal):
    folder = shared / "data/formats/pngsuite"
    files = sorted(folder.glob("*.png"))
    assert len(files) > 150
    for file, ours in zip(files, dump_all("values", files), strict=True):
        assert_shown_alike(ours["pixels"], shown(file), 0, file.name)
    assert "pngsuite is not training data" in refusal("inputs", folder)


def test_array_samples(shared, dump_all):
    files = sorted((shared / "data/formats/npy").glob("*/*.np[yz]"))
    assert len(files) > 25
    as_data = dump_all("inputs", files, "data.scaling=none")
    for file, ours, data in zip(files, dump_all("values", files), as_data, strict=True):
        if "objarr" in file.name or file.name == "structured.npy":
            assert re.search(f"{file.name}.*not training data", data["error"])
            continue
        loaded = np.load(file)
        arrays = dict(loaded) if file.suffix == ".npz" else {file.stem: loaded}
        assert ours.keys() == arrays.keys()
        for name, array in arrays.items():
            expected = array.astype(str).ravel() if array.dtype.kind in "US" else array.astype(np.float64)
            np.testing.assert_array_equal(ours[name], expected, file.name, strict=array.dtype.kind not in "US")
        if "y" in arrays:
            np.testing.assert_array_equal(data["x"][:, :, 0], arrays["x"])
        else:
            assert re.search(f"{file.name}.*not training data", data["error"])


def test_safetensors_sample(shared, refusal):
    file = shared / "data/formats/safetensors/jfk-codes.safetensors"
    assert "jfk-codes.safetensors holds no data that medley reads" in refusal("inputs", file)


def test_pfllib_sample(shared, dump):
    folder = shared / "data/formats/pfllib-numpy1"
    files = [folder / side / f"{client}.npz" for client in range(2) for side in ("train", "test")]
    parts = [np.load(file, allow_pickle=True)["data"].item() for file in files]
    ours = dump("inputs", folder)
    for name in "xy":
        np.testing.assert_array_equal(ours[name], np.concatenate([part[name] for part in parts]))


@pytest.mark.parametrize("kind", ["sensor", "text"])
def test_pfllib_har_and_news(kind, dump, tmp_path):
    random = np.random.default_rng(1)
    values = random.normal(size=(600, 9, 1, 16)) if kind == "sensor" else random.integers(0, 32000, (600, 200))
    x = values if kind == "sensor" else np.array([(row.tolist(), 200) for row in values], dtype=object)
    y = random.integers(0, 4, 600).astype(np.int32)
    (tmp_path / "config.json").write_text('{"num_clients": 1, "num_classes": 4}')
    for side, rows in ("train", slice(590)), ("test", slice(590, None)):
        (tmp_path / side).mkdir()
        np.savez_compressed(tmp_path / side / "0.npz", data={"x": x[rows], "y": y[rows]})
    ours = dump("inputs", tmp_path)
    assert ours["preprocessing"]["kind"] == kind
    np.testing.assert_array_equal(ours["x"], values.astype(np.float32))
    np.testing.assert_array_equal(ours["y"], y)


@pytest.mark.parametrize("suffix", [".jpg", ".png"])
def test_every_exif_orientation(suffix, dump_all, tmp_path):
    files = [tmp_path / f"{orientation}{suffix}" for orientation in range(1, 9)]
    for orientation, file in enumerate(files, 1):
        exif = Image.Exif()
        exif.endian = "<>"[orientation % 2]
        exif[0x0112] = orientation
        picture().save(file, exif=exif)
    for file, ours in zip(files, dump_all("values", files), strict=True):
        assert_shown_alike(ours["pixels"], shown(file), 0, file.name)


@pytest.mark.parametrize(("mode", "options"), [("L", {}), ("CMYK", {}), ("RGB", {"progressive": True})])
def test_kinds_of_jpeg(mode, options, dump, tmp_path):
    picture().convert(mode).save(tmp_path / "a.jpg", **options)
    assert_shown_alike(dump("values", tmp_path / "a.jpg")["pixels"], shown(tmp_path / "a.jpg"), 1, mode)


def test_a_cut_off_png_is_named(refusal, tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
        picture().save(tmp_path / name / "1.png")
    (tmp_path / "b/1.png").write_bytes((tmp_path / "b/1.png").read_bytes()[:-30])
    assert re.search("b/1.png.*cut off", refusal("inputs", tmp_path))


def test_mixed_sizes_are_resized_as_pillow_does(dump, tmp_path):
    files = [tmp_path / name for name in ("a/small.png", "b/large.png", "c/photo.jpg")]
    for file, size in zip(files, [(8, 12), (60, 44), (800, 1200)], strict=True):
        file.parent.mkdir()
        picture(*size).save(file)
    ours = dump("inputs", tmp_path, "data.image_size=16,20", "data.mean=0", "data.std=1")["x"] * 255
    for image, file in zip(ours, files, strict=True):
        theirs = np.asarray(Image.open(file).resize((20, 16), Image.Resampling.BILINEAR)).transpose(2, 0, 1)
        assert_shown_alike(image.round(), theirs, 1 if file.suffix == ".png" else 3, file.name)


def test_channels_last_arrays_and_labels_in_words(dump, tmp_path):
    x = np.random.default_rng(1).integers(0, 256, (3, 4, 5, 3), dtype=np.uint8)
    np.savez(tmp_path / "a.npz", images=np.asfortranarray(x), labels=np.array(["zèbre", "猫🐈", "zèbre"]))
    ours = dump("inputs", tmp_path / "a.npz")
    np.testing.assert_allclose(ours["x"], x.transpose(0, 3, 1, 2) / 127.5 - 1, atol=1e-6)
    assert ours["preprocessing"]["classes"] == ["zèbre", "猫🐈"]


def hash_of(key):
    """As docs/data.md describes it."""
    value = 0xCBF29CE484222325
    for byte in key.encode():
        value = (value ^ byte) * 0x100000001B3 % 2**64
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 % 2**64
    value = (value ^ value >> 27) * 0x94D049BB133111EB % 2**64
    return (value ^ value >> 31) >> 12


def test_the_stored_fit_can_be_applied_elsewhere(dump, tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("a,kind,note,label\n1,red,big cat,x\n?,red,big dog,y\n4,blue,cat,x\n9,blue,big,y\n")
    table = dump("inputs", file, "data.ignore=note")
    fit = table["preprocessing"]["fit"]
    np.testing.assert_allclose([fit["mean"][0], fit["std"][0]], [np.mean([1, 4, 9]), np.std([1, 4, 9])])
    [kinds] = fit["categories"]
    assert kinds["hash"] == -1
    blue = [bucket == hash_of("blue") for bucket in kinds["buckets"]]
    np.testing.assert_allclose(table["x"][2], [(4 - fit["mean"][0]) / fit["std"][0], 0, *blue], rtol=1e-6)
    text = dump("inputs", file, "data.text=note", "data.length=4")
    assert text["preprocessing"]["fit"]["words"] == [hash_of(word) % 2**18 for word in ("big", "cat")]
    assert text["x"][:2].tolist() == [[1, 3, 4, 0], [1, 3, 2, 0]]
