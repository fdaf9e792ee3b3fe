"""Writes the benchmarks' datasets with pyarrow's defaults, and times pyarrow on one.

speed.py write DIR PHOTOS_DIR   photos/, one-file/, one-file-zstd/, scalars/, tokens/ and strings/
speed.py time DIR/NAME          rows a second in each of five passes, and peak memory
"""

import resource
import sys
import time
from pathlib import Path
from typing import Any

import numpy as np  # type: ignore[import-not-found,unused-ignore]
import pyarrow as pa  # type: ignore[import-not-found,import-untyped,unused-ignore]
import pyarrow.dataset as ds  # type: ignore[import-not-found,import-untyped,unused-ignore]
import pyarrow.parquet as pq  # type: ignore[import-not-found,import-untyped,unused-ignore]

ROWS = 10_000_000


def write(out: Path, photos_dir: Path) -> None:
    def save(name: str, columns: dict[str, Any], **options: Any) -> None:
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        pq.write_table(pa.table(columns), out / name, **options)

    files = [path.read_bytes() for path in sorted(photos_dir.iterdir())]

    def photos(rows: range) -> dict[str, Any]:
        # A distinct ending keeps the dictionary from folding repeated photos into one.
        return {"image": [files[i % len(files)] + i.to_bytes(4) for i in rows], "label": [i % 100 for i in rows]}

    for shard in range(12):
        save(f"photos/{shard:02}.parquet", photos(range(500 * shard, 500 * shard + 500)), row_group_size=100)
    save("one-file/0.parquet", photos(range(4500)))
    save("one-file-zstd/0.parquet", photos(range(4500)), compression="zstd")

    rng, ids = np.random.default_rng(1), np.arange(ROWS)
    save("scalars/0.parquet", {"id": ids, "score": rng.random(ROWS), "label": rng.integers(0, 1000, ROWS, "int32")})
    offsets = np.concatenate([[0], np.cumsum(rng.integers(0, 33, ROWS))]).astype("int32")
    tokens = pa.ListArray.from_arrays(offsets, rng.integers(0, 50_000, offsets[-1], "int32"))
    save("tokens/0.parquet", {"id": ids, "tokens": tokens})
    name, text = (pa.array(rng.integers(0, limit, ROWS)).cast("string") for limit in (1000, 10**17))
    save("strings/0.parquet", {"id": ids, "name": name, "text": text})


def measure(path: Path) -> None:
    data = ds.dataset(path)
    options = {"batch_size": 32} if "image" in data.schema.names else {}
    rates = []
    for _ in range(5):
        began = time.perf_counter()
        rows = sum(batch.num_rows for batch in data.to_batches(**options))
        rates.append(round(rows / (time.perf_counter() - began)))
    print(path.name, rates, "rows/s,", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss // 1024, "MiB")


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", folder, photos_folder]:
            write(Path(folder), Path(photos_folder))
        case ["time", folder]:
            measure(Path(folder))
        case _:
            sys.exit(__doc__)
