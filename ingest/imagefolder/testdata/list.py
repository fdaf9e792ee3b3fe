"""Prints the classes and the samples that torchvision finds in a folder."""

import os
import sys

from torchvision.datasets import ImageFolder

folder = ImageFolder(sys.argv[1])
samples = (f"{os.path.relpath(path, sys.argv[1])}={label}" for path, label in folder.samples)
print(f"[{' '.join(folder.classes)}]", *samples)
