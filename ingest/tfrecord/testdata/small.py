"""Times tf.data, in its quickest form, on the files that BenchmarkSmallExamples leaves in a folder."""

import sys
import time
from pathlib import Path

import tensorflow as tf

TYPES = {"id": tf.int64, "label": tf.int64, "weight": tf.float32}
SPEC = {name: tf.io.FixedLenFeature([], t) for name, t in TYPES.items()}

files = sorted(str(path) for path in Path(sys.argv[1]).iterdir())
data = tf.data.Dataset.from_tensor_slices(files).interleave(
    lambda name: tf.data.TFRecordDataset(name).batch(1024).map(lambda batch: tf.io.parse_example(batch, SPEC)),
    num_parallel_calls=tf.data.AUTOTUNE,
)
began = time.perf_counter()
records = sum(len(batch["id"]) for batch in data.prefetch(tf.data.AUTOTUNE))
print(f"{records} records, {records / (time.perf_counter() - began):.0f} records/s")
