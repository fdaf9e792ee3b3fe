"""Prints what TensorFlow parses from the files in a folder."""

import sys
from pathlib import Path

import tensorflow as tf

TYPES = {"bytes": tf.string, "größe": tf.int64, "floats": tf.float32, "none": tf.int64}

for path in sorted(Path(sys.argv[1]).iterdir()):
    compression = {".gz": "GZIP", ".zz": "ZLIB"}.get(path.suffix, "")
    for record in tf.data.TFRecordDataset(str(path), compression):
        # TensorFlow has two parsers: protobuf's, and a quicker one of its own.
        assert set(tf.train.Example.FromString(record.numpy()).features.feature) == set(TYPES)
        parsed = tf.io.parse_single_example(record, {name: tf.io.VarLenFeature(t) for name, t in TYPES.items()})
        texts, *numbers = (parsed[name].values.numpy().tolist() for name in TYPES)
        print([len(text) for text in texts], *numbers)
