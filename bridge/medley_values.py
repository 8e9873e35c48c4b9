"""Turns a table's rows, or texts, into the values that an exported model takes, in ONNX Runtime or PyTorch alike.

It needs only the standard library. `preprocessing` is that entry of the export's model.json.
"""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

START, UNKNOWN, FIRST_WORD = 1, 2, 3
WORD_BUCKETS = 1 << 18
CATEGORY_BUCKETS = 2048
BLANKS = {"", "?", "na", "n/a", "n.a.", "nan", "null", "#n/a", "<na>", "\\n"}

# medley folds the case of these letters alone, so str.lower() would not do.
CAPITALS = [*range(0x41, 0x5B), *range(0xC0, 0xD7), *range(0xD8, 0xDF), *range(0x391, 0x3AC), *range(0x410, 0x430)]
FOLDING = {code: code + 0x20 for code in CAPITALS} | {code: code + 0x50 for code in range(0x400, 0x410)}

ALONE = "\u2e80-\u2fff\u3040-\u9fff\U0001f000-\U0010ffff"
WORD = re.compile(f"[{ALONE}]|[0-9a-z\xc0-\u1fff\u2070-\u2e7f\ua000-\ufdff\uff10-\U0001efff]+")
NUMBER = re.compile(r"[-+]?([0-9]+\.?[0-9]*|\.[0-9]+)(e[-+]?[0-9]+)?")


def hash_of(key: str) -> int:
    """FNV-1a and SplitMix64's finaliser, of which the top 52 bits count."""
    mask = (1 << 64) - 1
    value = 0xCBF29CE484222325
    for byte in key.encode():
        value = (value ^ byte) * 0x100000001B3 & mask
    value = (value ^ value >> 30) * 0xBF58476D1CE4E5B9 & mask
    value = (value ^ value >> 27) * 0x94D049BB133111EB & mask
    return (value ^ value >> 31) >> 12


def key_of(cell: object) -> str:
    """What all spellings of a value share: "Ill " gives "ill", 1.0 and "01" give "1", and a missing one gives ""."""
    text = "" if cell is None else str(cell).strip(" \t\xa0").translate(FOLDING)
    if NUMBER.fullmatch(text) and abs(float(text)) < 1e15:
        return repr(float(text) + 0.0).removesuffix(".0")
    return "" if text in BLANKS else text


def from_rows(preprocessing: Mapping[str, Any], rows: Iterable[Mapping[str, object]]) -> list[list[float]]:
    """Each row's numbers, with NaN for a missing one, and then its categories' codes, with -1 for an unknown one.

    A row maps the columns' names to numbers, None, or text in which numbers have a decimal point and no grouping.
    """
    table = preprocessing["reading"]["table"]
    missing = {key_of(cell) for cell in table["missing"]}
    categories = list(zip(table["categorical"], preprocessing["fit"]["categories"], strict=True))

    def code_of(key: str, column: Mapping[str, Any]) -> float:
        bucket = (hash_of(key) >> 13 * column["hash"]) % CATEGORY_BUCKETS
        return float(column["buckets"].index(bucket) if bucket in column["buckets"] else -1)

    def values_of(row: Mapping[str, object]) -> list[float]:
        cells = {key_of(name): "" if key_of(cell) in missing else key_of(cell) for name, cell in row.items()}
        numbers = [float(cells[key_of(name)] or math.nan) for name in table["numeric"]]
        return numbers + [code_of(cells[key_of(name)], column) for name, column in categories]

    return [values_of(row) for row in rows]


def from_texts(preprocessing: Mapping[str, Any], texts: Iterable[str]) -> list[list[float]]:
    """Each text's token ids: the start token, the words, and zeros. Join several columns of text with spaces."""
    (length,) = preprocessing["shape"]
    ids = {bucket: FIRST_WORD + place for place, bucket in enumerate(preprocessing["fit"]["words"])}

    def values_of(text: str) -> list[float]:
        words = WORD.findall(text.translate(FOLDING))[: length - 1]
        tokens = [START] + [ids.get(hash_of(word) % WORD_BUCKETS, UNKNOWN) for word in words]
        return [float(token) for token in tokens] + [0.0] * (length - len(tokens))

    return [values_of(text) for text in texts]
