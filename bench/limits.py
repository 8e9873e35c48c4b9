"""Times the refusal of input that is past each limit, and finds its peak memory."""

import os
import shutil
import statistics
import struct
import subprocess
import tempfile
import time
import zlib
from collections.abc import Callable
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
MEDLEY = str(ROOT / "build/bin/medley")
GIB = 1 << 30


def sparse(path: Path, start: bytes, size: int) -> None:
    path.write_bytes(start)
    os.truncate(path, size)


def npy(path: Path, rows: int, columns: int) -> None:
    header = f"{{'descr': '<f4', 'fortran_order': False, 'shape': ({rows}, {columns}), }}\n".encode()
    start = b"\x93NUMPY\1\0" + struct.pack("<H", len(header)) + header
    sparse(path, start, len(start) + 4 * rows * columns)


def gzip_of_3_gib(path: Path) -> None:
    """One block that stands for a mebibyte of rows, 3,072 times."""
    packer = zlib.compressobj(wbits=-15)
    rows = b"1,0\n" * (1 << 18)
    block = packer.compress(rows) + packer.flush(zlib.Z_FULL_FLUSH)
    checksum = 0
    for _ in range(3072):
        checksum = zlib.crc32(rows, checksum)
    path.write_bytes(b"\x1f\x8b\x08" + bytes(7) + block * 3072 + packer.flush() + struct.pack("<II", checksum, 3 * GIB))


def long_table(path: Path, header: str, row: Callable[[int], str]) -> None:
    """Some 200 MB, in which the first 300,000 rows come again and again."""
    rows = "".join(row(number) for number in range(300_000)).encode()
    path.write_bytes(header.encode() + rows * (200_000_000 // len(rows)))


def three_arrays(folder: Path) -> None:
    folder.mkdir()
    for name in ("x_train", "x_val", "x_test"):
        npy(folder / f"{name}.npy", 2_000_000, 1000)


def huge_images(folder: Path) -> None:
    head = b"IHDR" + struct.pack(">IIBBBBB", 30_000, 30_000, 8, 2, 0, 0, 0)
    for kind in "ab":
        (folder / kind).mkdir(parents=True)
        start = b"\x89PNG\r\n\x1a\n\0\0\0\x0d" + head + struct.pack(">I", zlib.crc32(head))
        (folder / kind / "1.png").write_bytes(start + b"\0\0\1\0IDAT" + bytes(260))


CASES: dict[str, tuple[str, Callable[[Path], object]]] = {
    "bytes": ("t.csv", lambda path: sparse(path, b"x,label\n" + b"1,0\n" * 9999, 3 * GIB)),
    "gzip": ("t.csv.gz", gzip_of_3_gib),
    "parquet": ("t.parquet", lambda path: shutil.copy(ROOT / "tests/data/long-strings.parquet", path)),
    "row": ("t.csv", lambda path: path.write_bytes(b"x,label\n1,0\n" + b"7" * 200_000_000)),
    "columns": ("t.csv", lambda path: path.write_bytes((b"1," * 20_000 + b"0\n") * 5000)),
    "classes": ("t.csv", lambda path: long_table(path, "x,label\n", lambda number: f"0.5,c{number}\n")),
    "clients": ("t.csv", lambda path: long_table(path, "site,x,label\n", lambda number: f"s{number},1,{number % 2}\n")),
    "array": ("x.npy", lambda path: npy(path, 10, 50_000_000)),
    "arrays": ("arrays", three_arrays),
    "pixels": ("images", huge_images),
}


def write_case(name: str, folder: Path) -> Path:
    file, write = CASES[name]
    write(folder / file)
    config = folder / "past.toml"
    config.write_text(f'data.path = "{file}"\n' + ('data.client = "site"\n' if name == "clients" else ""))
    return config


def measure(command: list[str]) -> tuple[float, float, int]:
    """Seconds, peak megabytes and exit status. GNU time is small, so the peak is the program's own."""
    began = time.perf_counter()
    done = subprocess.run(["time", "-q", "-f", "%M", *command], capture_output=True, text=True, check=False)
    return time.perf_counter() - began, int(done.stderr.split()[-1]) * 1024 / 1e6, done.returncode


def main() -> None:
    print("past the limit of  seconds  peak MB  status  (medians of three)")
    for name in CASES:
        with tempfile.TemporaryDirectory() as folder:
            config = write_case(name, Path(folder))
            trials = [measure([MEDLEY, "check", str(config)]) for _ in range(3)]
            seconds, peak, status = (statistics.median(figures) for figures in zip(*trials, strict=True))
            print(f"{name:17} {seconds:8.2f} {peak:8.0f} {status:7.0f}")


if __name__ == "__main__":
    main()
