"""Prints the samples that WebDataset reads from the shards in a folder."""

import sys
from pathlib import Path

import webdataset

for sample in webdataset.WebDataset(sorted(str(path) for path in Path(sys.argv[1]).iterdir()), shardshuffle=False):
    fields = (f"{name}={data.decode()}" for name, data in sample.items() if not name.startswith("__"))
    print(f"{sample['__key__']}:", *fields)
