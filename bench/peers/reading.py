"""Times the formats' benchmarks and the peers in turn, and prints rows of the tables in docs/performance.md.

Each case runs three rounds. A ratio is the median, over the rounds, of our speed over the fastest peer's. Memory is the
peak resident size of the largest process.
"""

import argparse
import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path
from statistics import median

HERE = Path(__file__).parent
ENVIRONMENTS = {"tf.data": "tf", "dali-folder": "dali"}  # the rest are in "torch"
FOLDER_PEERS = ("dali-folder", "torch-pil-folder")


@dataclass
class Case:
    package: str
    benchmark: str
    peers: tuple[str, ...] = ("pyarrow",)
    variants: tuple[str, ...] = ("ordered", "shuffled")
    seconds: bool = False  # the figure is a time, and not a rate


# By the name of the dataset's folder.
CASES = {
    "one-file": Case("parquet", "OneFile"),
    "one-file-zstd": Case("parquet", "OneFileZstd"),
    "scalars": Case("parquet", "Scalars"),
    "tokens": Case("parquet", "Tokens"),
    "strings": Case("parquet", "Strings"),
    "example-scalars": Case("tfrecord", "Scalars", ("tf.data",)),
    "example-tokens": Case("tfrecord", "Tokens", ("tf.data",)),
    "million-in-1000": Case("imagefolder", "FirstBatch", FOLDER_PEERS, ("classes=1000",), seconds=True),
    "million-in-1": Case("imagefolder", "FirstBatch", FOLDER_PEERS, ("classes=1",), seconds=True),
}

Result = tuple[float, float]  # the figure, and MiB


def run(command: list[str | Path], scratch: Path) -> tuple[str, float]:
    environment = os.environ | {"MILLRACE_SCRATCH": str(scratch)}
    command = ["/usr/bin/time", "-f%M", *command]
    done = subprocess.run(command, capture_output=True, text=True, env=environment, check=False)
    if done.returncode:
        raise SystemExit(done.stdout + done.stderr)
    return done.stdout, int(done.stderr.splitlines()[-1]) / 1024


def ours(case: Case, variant: str, scratch: Path) -> Result:
    options = ["-test.run=^$", f"-test.bench=^Benchmark{case.benchmark}$/^{variant}$"]
    options.append("-test.benchtime=3x" if case.package == "parquet" else "-test.benchtime=1x")
    out, mib = run([scratch / f"{case.package}.test", *options], scratch)
    (figure,) = re.findall(r"(\S+) ns/op" if case.seconds else r"(\S+) records/s", out)
    return float(figure) / (1e9 if case.seconds else 1), mib


def theirs(peer: str, folder: Path, peers: Path) -> Result:
    python = peers / ENVIRONMENTS.get(peer, "torch") / "bin/python"
    out, mib = run([HERE / "offline", python, HERE / "records.py", peer, folder], folder.parent)
    return float(out.splitlines()[-1]), mib


def compare(name: str, case: Case, args: argparse.Namespace) -> None:
    ours(case, case.variants[0], args.scratch)  # makes the files, if they are its to make, and warms the page cache
    results: dict[str, list[Result]] = {}
    for _ in range(args.rounds):
        for peer in case.peers:
            results.setdefault(peer, []).append(theirs(peer, args.scratch / name, args.peers))
        for variant in case.variants:
            results.setdefault(variant, []).append(ours(case, variant, args.scratch))

    speeds = {who: [1 / figure if case.seconds else figure for figure, _ in rounds] for who, rounds in results.items()}
    for who, rounds in results.items():
        figure = median(figure for figure, _ in rounds)
        cell = f"{figure:.2f} s" if case.seconds else f"{figure:,.0f} rows/s"
        if who in case.variants:
            ratios = (speeds[who][i] / max(speeds[peer][i] for peer in case.peers) for i in range(args.rounds))
            cell += f" ({median(ratios):.2f}x)"
        reader = who if who in case.peers else f"millrace, {who}"
        print(f"| {name} | {reader} | {cell} | {max(mib for _, mib in rounds):,.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("peers", type=Path)
    parser.add_argument("scratch", type=Path, help="holds the datasets and the packages' test binaries")
    parser.add_argument("cases", nargs="*", help=f"the default is all of {list(CASES)}")
    parser.add_argument("--rounds", type=int, default=3)
    args = parser.parse_args()
    print(f"| dataset, on {os.cpu_count()} cores | reader | rate, or time to the first batch | peak MiB |")
    print("|---|---|---|---|")
    for name in args.cases or CASES:
        compare(name, CASES[name], args)


if __name__ == "__main__":
    main()
