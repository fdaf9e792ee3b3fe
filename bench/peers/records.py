"""The peers' side of reading.py. A timing prints one number.

records.py write DIR PHOTOS_DIR   writes the Parquet datasets, with pyarrow's defaults
records.py pyarrow DIR            rows a second, in columnar batches: the median of three passes
records.py tf.data DIR            rows a second, parsed a batch at a time, over the first two million
records.py LOADER DIR             seconds from listing DIR/folder to the first batch, for a loader of loaders.py
"""

import argparse
import importlib
import os
import sys
import time
from collections.abc import Callable, Iterable
from pathlib import Path
from statistics import median
from typing import Any

import loaders

ROWS = 10_000_000
BATCH = 1024


def write(out: Path, photos_dir: Path) -> None:
    import numpy as np
    import pyarrow as pa
    import pyarrow.parquet as pq

    def integers(limit: int, count: int = ROWS, dtype: str = "int32") -> Any:
        return np.random.default_rng(limit).integers(0, limit, count, dtype)

    def photos() -> dict[str, Any]:
        files, rows = [path.read_bytes() for path in sorted(photos_dir.iterdir())], range(4500)
        # A distinct ending keeps the dictionary from folding repeated photos into one.
        return {"image": [files[i % len(files)] + i.to_bytes(4) for i in rows], "label": [i % 100 for i in rows]}

    def scalars() -> dict[str, Any]:
        return {"id": np.arange(ROWS), "score": np.random.default_rng(1).random(ROWS), "label": integers(1000)}

    def tokens() -> dict[str, Any]:
        offsets = np.concatenate([[0], np.cumsum(integers(33))]).astype("int32")
        return {"id": np.arange(ROWS), "tokens": pa.ListArray.from_arrays(offsets, integers(50_000, offsets[-1]))}

    def strings() -> dict[str, Any]:
        name, text = (pa.array(integers(limit, dtype="int64")).cast("string") for limit in (1000, 10**17))
        return {"id": np.arange(ROWS), "name": name, "text": text}

    for name, columns, codec in (
        ("one-file", photos, "snappy"), ("one-file-zstd", photos, "zstd"),
        ("scalars", scalars, "snappy"), ("tokens", tokens, "snappy"), ("strings", strings, "snappy"),
    ):
        if not (out / name).exists():
            (out / name).mkdir()
            pq.write_table(pa.table(columns()), out / name / "0.parquet", compression=codec)


def rate(batch_sizes: Callable[[], Iterable[int]]) -> float:
    began = time.perf_counter()
    return sum(batch_sizes()) / (time.perf_counter() - began)


def pyarrow_rate(folder: Path) -> float:
    import pyarrow.dataset

    data = pyarrow.dataset.dataset(folder)
    options = {"batch_size": loaders.BATCH} if "image" in data.schema.names else {}
    return median(rate(lambda: (batch.num_rows for batch in data.to_batches(**options))) for _ in range(3))


def tf_rate(folder: Path) -> float:
    import tensorflow as tf

    spec = {"id": tf.io.FixedLenFeature([], tf.int64)}
    if "tokens" in folder.name:
        spec["tokens"] = tf.io.RaggedFeature(tf.int64)
    else:
        spec |= {"label": tf.io.FixedLenFeature([], tf.int64), "weight": tf.io.FixedLenFeature([], tf.float32)}

    def parse(batch: Any) -> Any:
        return tf.io.parse_example(batch, spec)

    data = tf.data.Dataset.from_tensor_slices(loaders.files(folder)).interleave(
        lambda name: tf.data.TFRecordDataset(name, buffer_size=8 << 20).batch(BATCH).map(parse),
        num_parallel_calls=tf.data.AUTOTUNE,
    )

    def count(batches: int) -> list[int]:
        """Counts inside the graph, which spares tf.data a return to Python for each batch."""
        return [int(data.take(batches).reduce(0, lambda rows, batch: rows + tf.size(batch["id"])))]

    count(10)  # not timed
    return rate(lambda: count(2000))


def first_batch(loader: str, folder: Path) -> float:
    for module in ["nvidia.dali.fn"] if loader.startswith("dali") else ["torchvision.transforms.v2"]:
        importlib.import_module(module)  # not timed
    args = argparse.Namespace(data=folder, transform="train", workers=os.cpu_count(), float=False)
    began = time.perf_counter()
    batches = iter(loaders.LOADERS[loader](args)())
    next(batches)
    return time.perf_counter() - began


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", folder, photos_folder]:
            write(Path(folder), Path(photos_folder))
        case ["pyarrow", folder]:
            print(pyarrow_rate(Path(folder)))
        case ["tf.data", folder]:
            print(tf_rate(Path(folder)))
        case [loader, folder] if loader in loaders.LOADERS:
            print(first_batch(loader, Path(folder)))
        case _:
            sys.exit(__doc__)
