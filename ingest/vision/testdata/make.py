"""Writes this folder: a drawn scene as other programs save it, and Pillow's pixels for each file.

Needs Pillow, numpy, and libjpeg-turbo's cjpeg and jpegtran. Run it from this folder.
"""

import hashlib
import io
import subprocess
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageOps

WIDTH, HEIGHT, SIZE = 75, 53, 35
ORIENTATION = 0x112


def scene() -> Image.Image:
    rng = np.random.default_rng(1)
    image = Image.fromarray(rng.integers(40, 215, (4, 5, 3), dtype=np.uint8))
    image = image.resize((WIDTH, HEIGHT), Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(image)
    for _ in range(12):
        x, y, side = (int(v) for v in rng.integers(3, (WIDTH, HEIGHT, 18)))
        draw.ellipse((x, y, x + side, y + side), fill=tuple(int(v) for v in rng.integers(50, 205, 3)))
    return image.filter(ImageFilter.GaussianBlur(0.5))


def stripes() -> Image.Image:
    """Saturated edges, where it matters that colours are clipped before they are resampled."""
    green = np.indices((HEIGHT, WIDTH)).sum(axis=0) % 7 < 2
    return Image.fromarray((green[..., None] * (0, 255, 0)).astype(np.uint8))


def saved(image: Image.Image, kind: str, **options: object) -> bytes:
    out = io.BytesIO()
    image.save(out, kind, **options)
    return out.getvalue()


def run(data: bytes, *command: str) -> bytes:
    return subprocess.run(command, input=data, capture_output=True, check=True).stdout


def rescanned(data: bytes, script: str) -> bytes:
    with tempfile.NamedTemporaryFile("w") as scans:
        print(script, file=scans, flush=True)
        return run(data, "jpegtran", "-scans", scans.name)


def turned(orientation: int) -> Image.Exif:
    exif = Image.Exif()
    exif[ORIENTATION] = orientation
    return exif


def jpegs(image: Image.Image) -> dict[str, bytes]:
    def cjpeg(*options: str) -> bytes:
        return run(saved(image, "PPM"), "cjpeg", "-quality", "90", *options)

    base, cmyk = cjpeg("-sample", "2x2"), saved(Image.merge("CMYK", (*image.split(), image.convert("L"))), "JPEG")
    transform = cmyk.index(b"Adobe") + 11
    return {
        "420.jpg": base,
        "420-optimised.jpg": run(base, "jpegtran", "-optimize"),
        "420-restarts.jpg": run(base, "jpegtran", "-restart", "3B"),
        "420-scans.jpg": rescanned(base, "1 2; 0;"),
        "420-progressive.jpg": run(base, "jpegtran", "-progressive"),
        "420-progressive-restarts.jpg": run(base, "jpegtran", "-progressive", "-restart", "7B"),
        "420-progressive-bands.jpg": rescanned(
            base,
            "0: 0 0 0 2; 1 2: 0 0 0 0; 0: 9 63 0 3; 0: 1 8 0 3; 0: 0 0 2 1; 0: 1 30 3 2; 0: 31 63 3 2;"
            "2: 1 63 0 0; 0: 1 63 2 1; 1: 1 63 0 0; 0: 0 0 1 0; 0: 1 63 1 0;",
        ),
        "444.jpg": cjpeg("-sample", "1x1"),
        "422.jpg": cjpeg("-sample", "2x1"),
        "440.jpg": cjpeg("-sample", "1x2"),
        "411.jpg": cjpeg("-sample", "4x1"),
        "grey.jpg": cjpeg("-grayscale", "-sample", "2x2"),
        "rgb.jpg": cjpeg("-rgb"),
        "wide-quantisation.jpg": cjpeg("-quality", "12"),
        "saturated.jpg": saved(stripes(), "JPEG"),
        "cmyk.jpg": cmyk,
        "ycck.jpg": cmyk[:transform] + b"\x02" + cmyk[transform + 1 :],
    } | {f"orientation-{n}.jpg": saved(image, "JPEG", exif=turned(n)) for n in range(2, 9)}


def others(image: Image.Image) -> dict[str, bytes]:
    alpha, palette = image.copy(), image.quantize(32)
    alpha.putalpha(Image.linear_gradient("L").resize(image.size))
    return {
        "alpha.png": saved(alpha, "PNG"),
        "grey.png": saved(image.convert("L"), "PNG"),
        "transparent.png": saved(palette, "PNG", transparency=3),
        "turned.png": saved(palette, "PNG", exif=turned(6)),
        "transparent.gif": saved(palette, "GIF", transparency=3),
        "lossy.webp": saved(image, "WEBP"),
        "lossy-alpha.webp": saved(alpha, "WEBP"),
        "lossless.webp": saved(palette, "WEBP", lossless=True),
        "turned.webp": saved(image, "WEBP", exif=turned(8)),
        "palette.bmp": saved(palette, "BMP"),
        "turned.tiff": saved(image, "TIFF", compression="tiff_lzw", exif=turned(3)),
    }


def centre_crop(image: Image.Image, resize: int) -> Image.Image:
    """torchvision's Resize and CenterCrop."""
    width, height = (resize * side // min(image.size) for side in image.size)
    x, y = (round((side - SIZE) / 2) if side >= SIZE else -((SIZE - side) // 2) for side in (width, height))
    return image.resize((width, height), Image.Resampling.BILINEAR).crop((x, y, x + SIZE, y + SIZE))


def main() -> None:
    Path("expected").mkdir(exist_ok=True)
    lines = ["file\ttransform\texpected\tmin_psnr_db"]
    for name, data in (jpegs(scene()) | others(scene())).items():
        Path(name).write_bytes(data)
        upright = ImageOps.exif_transpose(Image.open(name)).convert("RGB")
        results = {"eval": centre_crop(upright, SIZE * 256 // 224)}
        if name in ("420.jpg", "cmyk.jpg", "lossy.webp") or name.startswith("orientation"):
            results["20,9,23,31"] = upright.crop((20, 9, 43, 40)).resize((SIZE, SIZE), Image.Resampling.BILINEAR)
            results["resize 28"] = centre_crop(upright, 28)
        for transform, result in results.items():
            expected = f"expected/{hashlib.sha256(result.tobytes()).hexdigest()[:8]}.png"
            Image.fromarray(np.asarray(result)).save(expected, optimize=True)
            lines.append(f"{name}\t{transform}\t{expected}\t48")
    Path("images.tsv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
