"""Saves a flat folder of photos again as other kinds of file, in OUT/KIND/.

Usage: kinds.py PHOTOS_DIR OUT_DIR
"""

import sys
from collections.abc import Iterator
from pathlib import Path

from PIL import Image

CAMERA = (4000, 3000)
CAMERA_PHOTOS = 12


def camera(photos: list[Image.Image]) -> Iterator[Image.Image]:
    """Mosaics, because an enlarged photo would have far less detail than a camera's."""
    for number in range(CAMERA_PHOTOS):
        mosaic = Image.new("RGB", CAMERA)
        for tile in range(64):
            photo = photos[(number * 64 + tile) % len(photos)]
            mosaic.paste(photo.resize((500, 375)), (tile % 8 * 500, tile // 8 * 375))
        yield mosaic


def main(source: Path, out: Path) -> None:
    photos = [Image.open(path).convert("RGB") for path in sorted(source.iterdir())]

    def save(kind: str, suffix: str, images: list[Image.Image], **options: int) -> None:
        (out / kind).mkdir(parents=True, exist_ok=True)
        for number, image in enumerate(images):
            image.info.clear()
            image.save(out / kind / f"{number:04}.{suffix}", **options)

    save("camera", "jpg", list(camera(photos)), quality=90)
    save("thumbnail", "jpg", [photo.resize((64, 64)) for photo in photos], quality=90)
    save("progressive", "jpg", photos, quality=90, progressive=True)
    save("png", "png", photos[::5])
    save("webp", "webp", photos[::5])


if __name__ == "__main__":
    main(Path(sys.argv[1]), Path(sys.argv[2]))
