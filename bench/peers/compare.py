"""Times readbench and the peers in turn, and prints the rows of the table in docs/performance.md.

Each case runs three rounds. A ratio is the median, over the rounds, of our rate over the fastest peer's.
"""

import argparse
import json
import os
import subprocess
from dataclasses import dataclass
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent
FOLDERS = {"webdataset": "tar"}  # where a format's dataset has another name
ALL_FORMATS = ("folder", "parquet", "tfrecord", "webdataset", "mds")


@dataclass
class Case:
    datasets: tuple[str, ...] = ("folder",)
    peers: tuple[str, ...] = ("dali-folder",)
    under: str = ""
    transform: str = "train"
    epochs: int = 1
    normalised: bool = False


CASES = {
    "train": Case(ALL_FORMATS, epochs=2),
    "train, other peers": Case(peers=("torch-pil-folder", "torch-native-folder", "tf-tfrecord")),
    "eval": Case(transform="eval", epochs=2),
    "float32": Case(normalised=True, epochs=2),
    "raw pixels": Case(("raw-parquet", "raw-mds"), ("dali-raw-npy", "torch-raw-parquet"), epochs=2),
    "12 megapixels": Case(under="camera"),
    "64x64": Case(peers=("dali-folder", "tf-tfrecord"), under="thumbnail"),
    "progressive": Case(under="progressive"),
    "PNG": Case(peers=("dali-folder", "torch-native-folder"), under="png"),
    "WebP": Case(peers=("dali-folder", "torch-pil-folder"), under="webp"),
    "Parquet, read only": Case(("parquet",), ("pyarrow-parquet",), transform="none"),
    "TFRecord, read only": Case(("tfrecord",), ("tf-tfrecord",), transform="none"),
}


@dataclass
class Result:
    rates: list[float]  # for each epoch
    first_batch: float
    mib: float


def measure(command: list[str | Path], data: Path) -> Result:
    for path in data.rglob("*"):  # into the page cache
        if path.is_file():
            path.read_bytes()
    # GNU time, because a child of Python inherits its peak memory.
    done = subprocess.run(["/usr/bin/time", "-f%M", *command], capture_output=True, text=True, check=False)
    if done.returncode:
        raise SystemExit(done.stderr)
    out = json.loads(done.stdout.splitlines()[-1])
    mib = out.get("peak_pss_mib", int(done.stderr.splitlines()[-1]) / 1024)
    return Result(out["rows_per_second"], out["first_batch_seconds"], mib)


def compare(name: str, case: Case, args: argparse.Namespace) -> None:
    root = args.data / case.under
    options = ["--transform", case.transform, "--epochs", str(case.epochs)] + ["--float"] * case.normalised
    results: dict[str, list[Result]] = {}
    for _ in range(args.rounds):
        for peer in case.peers:
            data = next(root / d for d in ("raw-npy", "raw-parquet", *ALL_FORMATS) if peer.endswith(d))
            results.setdefault(peer, []).append(measure([HERE / "run", args.peers, peer, root, *options], data))
        for dataset in case.datasets:
            data = root / FOLDERS.get(dataset, dataset)
            command = [args.readbench, "-json", "-data", data, "-format", dataset.removeprefix("raw-"), *options]
            results.setdefault(dataset, []).append(measure(command, data))

    for who, rounds in results.items():
        cells = []
        for epoch in range(case.epochs):
            cell = f"{median(r.rates[epoch] for r in rounds):,.0f}"
            if who in case.datasets:
                fastest = [max(results[peer][i].rates[epoch] for peer in case.peers) for i in range(args.rounds)]
                cell += f" ({median(r.rates[epoch] / f for r, f in zip(rounds, fastest, strict=True)):.1f}x)"
            cells.append(cell)
        first_batch, mib = median(r.first_batch for r in rounds), max(r.mib for r in rounds)
        cells += [""] * (2 - case.epochs) + [f"{first_batch:.2f}", f"{mib:,.0f}"]
        print("|", " | ".join([name, who if who in case.peers else f"millrace, {who}", *cells]), "|", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("readbench", type=Path)
    parser.add_argument("peers", type=Path)
    parser.add_argument("data", type=Path)
    parser.add_argument("cases", nargs="*", help=f"the default is all of {list(CASES)}")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print(f"| work, on {os.cpu_count()} cores | loader | first epoch, rows/s | later | first batch, s | peak MiB |")
    print("|---|---|---|---|---|---|")
    for name in args.cases or CASES:
        compare(name, CASES[name], args)


if __name__ == "__main__":
    main()
