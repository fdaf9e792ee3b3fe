"""Writes Parquet files with pyarrow, and says what pyarrow reads from any.

oracle.py write DIR [ROWS [SEED]]   files in many encodings, codecs and nestings, with DIR/digests.tsv
oracle.py digests FILE...           name, rows and SHA-256 of each file's rows, as Row.MarshalJSON writes them
oracle.py rows FILE                 the rows themselves, to compare when a digest differs
"""

import base64
import hashlib
import json
import math
import random
import sys
from datetime import datetime, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import pyarrow as pa  # type: ignore[import-not-found,import-untyped,unused-ignore]
import pyarrow.parquet as pq  # type: ignore[import-not-found,import-untyped,unused-ignore]

NANOS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}
POINT = pa.struct([("x", pa.int32()), ("tags", pa.list_(pa.string()))])
TYPES = {
    "flag": pa.bool_(), "i8": pa.int8(), "i16": pa.int16(), "i32": pa.int32(), "i64": pa.int64(),
    "u8": pa.uint8(), "u16": pa.uint16(), "u32": pa.uint32(), "u64": pa.uint64(),
    "f16": pa.float16(), "f32": pa.float32(), "f64": pa.float64(),
    "text": pa.string(), "blob": pa.binary(), "fixed": pa.binary(5), "nothing": pa.null(),
    "price": pa.decimal128(7, 2), "wide": pa.decimal128(30, 9), "day": pa.date32(),
    "clock": pa.time32("ms"), "fine": pa.time64("ns"), "when": pa.timestamp("us", "UTC"), "tick": pa.timestamp("ns"),
    "tokens": pa.list_(pa.int32()), "triple": pa.list_(pa.field("element", pa.float32(), False)),
    "matrix": pa.list_(pa.list_(pa.list_(pa.int64()))), "point": POINT, "points": pa.list_(POINT),
    "counts": pa.map_(pa.string(), pa.int64()), "places": pa.map_(pa.int32(), pa.list_(POINT)),
    "deep": pa.struct([("inner", pa.struct([("on", pa.list_(pa.bool_())), pa.field("id", pa.int64(), False)]))]),
}  # fmt: skip
SCHEMA = pa.schema([pa.field("id", pa.int64(), False), *TYPES.items()])


def invent(kind: Any, rng: random.Random, nulls: float) -> Any:
    def field(f: Any) -> Any:
        return invent(f.type, rng, nulls) if not f.nullable or rng.random() >= nulls else None

    size, types = rng.choice([0, 1, 1, 2, 3]), pa.types
    if types.is_null(kind):
        return None
    if types.is_struct(kind):
        return {f.name: field(f) for f in kind}
    if types.is_map(kind):
        return list({field(kind.key_field): field(kind.item_field) for _ in range(size)}.items())
    if types.is_list(kind):
        return [field(kind.value_field) for _ in range(size)]
    if types.is_boolean(kind):
        return rng.random() < 0.5
    if types.is_integer(kind):
        low = -(1 << kind.bit_width - 1) if types.is_signed_integer(kind) else 0
        return rng.choice([low, low + (1 << kind.bit_width) - 1, rng.randrange(100), rng.randrange(100)])
    if types.is_float16(kind):
        return pa.array([rng.getrandbits(16)], pa.uint16()).view(kind)[0].as_py()
    if types.is_floating(kind):
        return rng.choice([math.nan, -math.inf, 1e-9, 1e30, rng.gauss(0, 9), rng.randrange(9) / 4])
    if types.is_string(kind):
        return rng.choice(["", "n0144", "n01440764", "Zürich <&>"]) + "x" * size
    if types.is_binary(kind):
        return rng.randbytes(3 * size)
    if types.is_fixed_size_binary(kind):
        return b"ab" + rng.randbytes(3)
    if types.is_decimal(kind):
        return Decimal(rng.randrange(-(10 ** rng.randrange(kind.precision - 2)), 99)).scaleb(-kind.scale)
    if types.is_time(kind):
        return rng.randrange(86400 * 10**9 // NANOS[kind.unit])
    if types.is_date(kind):
        return rng.randrange(-40000, 40000)
    return rng.randrange(-(10**18), 10**18) // NANOS[kind.unit]


def encodings(*choices: tuple[str, str]) -> dict[str, Any]:
    """Options that give each leaf of a physical type its encoding."""
    sink = pa.BufferOutputStream()
    pq.write_table(SCHEMA.empty_table(), sink)
    wanted = {physical: encoding for encoding, physicals in choices for physical in physicals.split()}
    leaves = pq.ParquetFile(pa.BufferReader(sink.getvalue())).schema
    by_path = {leaf.path: wanted[leaf.physical_type] for leaf in leaves if leaf.physical_type in wanted}
    return {"use_dictionary": False, "column_encoding": by_path}


def write(out: Path, rows: int, seed: int) -> None:
    rng = random.Random(seed)
    shares = [0.0 if 3 * i < rows else 0.2 if 6 * i < 5 * rows else 0.95 for i in range(rows)]
    columns = [[None if rng.random() < s else invent(kind, rng, s) for s in shares] for kind in TYPES.values()]
    table = pa.table([range(rows), *columns], schema=SCHEMA)
    v2, tiny = {"data_page_version": "2.0"}, {"data_page_size": rows, "write_batch_size": rows // 7}
    delta = ("DELTA_BINARY_PACKED", "INT32 INT64")
    variants: dict[str, dict[str, Any]] = {
        "default": {},
        "plain-crc": {"compression": "none", "use_dictionary": False, "write_page_checksum": True},
        "fallback-gzip": {"compression": "gzip", "dictionary_pagesize_limit": 64, **tiny},
        "groups-v2-zstd": {"compression": "zstd", "row_group_size": rows * 2 // 3, **v2},
        "delta-v2-lz4": {"compression": "lz4", **v2, **encodings(delta, ("DELTA_LENGTH_BYTE_ARRAY", "BYTE_ARRAY"))},
        "prefix-pages": tiny
        | encodings(delta, ("DELTA_BYTE_ARRAY", "BYTE_ARRAY FIXED_LEN_BYTE_ARRAY"), ("RLE", "BOOLEAN")),
        "split-brotli": {"compression": "brotli", "store_decimal_as_integer": False}
        | encodings(("BYTE_STREAM_SPLIT", "INT32 INT64 FLOAT DOUBLE FIXED_LEN_BYTE_ARRAY")),
        "legacy": {"use_deprecated_int96_timestamps": True, "use_compliant_nested_type": False}
        | {"store_decimal_as_integer": True},
    }  # fmt: skip
    out.mkdir(parents=True, exist_ok=True)
    for name, options in variants.items():
        pq.write_table(table, out / f"{name}.parquet", store_schema=False, write_statistics=False, **options)
    (out / "digests.tsv").write_text(digests(sorted(out.glob("*.parquet"))))


def number(x: float) -> str:
    if not math.isfinite(x):
        return '"NaN"' if math.isnan(x) else '"Infinity"' if x > 0 else '"-Infinity"'
    if x == 0 or 1e-6 <= abs(x) < 1e21:
        return format(Decimal(repr(x)).normalize(), "f")
    return repr(x).replace("e-0", "e-")


def string(s: str) -> str:
    return json.dumps(s, ensure_ascii=False).translate({ord(c): f"\\u{ord(c):04x}" for c in "<>&\u2028\u2029"})


def moment(nanos: int) -> str:
    whole = (datetime.fromisoformat("1970-01-01") + timedelta(seconds=nanos // 10**9)).isoformat()
    return whole + f".{nanos % 10**9:09}".rstrip("0").rstrip(".")


def text(value: Any) -> str:
    kind, types = value.type, pa.types
    if not value.is_valid:
        return "null"
    if types.is_dictionary(kind):
        return text(value.value)
    if types.is_struct(kind):
        return "{" + ",".join(f"{string(f.name)}:{text(value[i])}" for i, f in enumerate(kind)) + "}"
    if types.is_map(kind):
        return "[" + ",".join(f"[{text(entry[0])},{text(entry[1])}]" for entry in value.values) + "]"
    if types.is_nested(kind):
        return "[" + ",".join(map(text, value.values)) + "]"
    if types.is_timestamp(kind):
        return f'"{moment(value.value * NANOS[kind.unit])}Z"'
    if types.is_date(kind):
        return f'"{moment(value.value * 86400 * 10**9)}Z"'
    if types.is_time(kind):
        return f'"{moment(value.value * NANOS[kind.unit])[11:]}"'
    plain = value.as_py()
    if types.is_floating(kind):
        return number(float(plain))
    if isinstance(plain, Decimal):
        return format(plain, "f")
    if isinstance(plain, bytes):
        return f'"{base64.b64encode(plain).decode()}"'
    return string(plain) if isinstance(plain, str) else json.dumps(plain)


def lines(path: Path) -> list[str]:
    batches = pq.read_table(path, partitioning=None, page_checksum_verification=True).to_batches()
    return [text(row) + "\n" for batch in batches for row in batch.to_struct_array()]


def digests(paths: list[Path]) -> str:
    out = ""
    for path in paths:
        try:
            rows = lines(path)
        except (OSError, OverflowError, pa.ArrowException) as error:
            print(f"{path.name}: {error}", file=sys.stderr)
            continue
        out += f"{path.name}\t{len(rows)}\t{hashlib.sha256(''.join(rows).encode()).hexdigest()}\n"
    return out


if __name__ == "__main__":
    match sys.argv[1:]:
        case ["write", folder, *rest]:
            write(Path(folder), int(rest[0]) if rest else 60, int(rest[1]) if rest[1:] else 1)
        case ["digests", *files]:
            print(digests([Path(f) for f in files]), end="")
        case ["rows", file]:
            sys.stdout.writelines(lines(Path(file)))
        case _:
            sys.exit(__doc__)
