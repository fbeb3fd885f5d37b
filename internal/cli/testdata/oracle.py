"""Checks idem's output against the CSV with outside readers.

usage: oracle.py values|totals INPUT.csv OUTPUT_DIR
"""

import csv
import datetime
import decimal
import sys

import duckdb
import polars
import pyarrow
import pyarrow.dataset

duck = duckdb.connect(config={"autoinstall_known_extensions": False})


def same(text: str, value: object) -> bool:
    if value is None or text == "":
        return value is None and text == ""
    if isinstance(value, datetime.datetime):
        return value == datetime.datetime.fromisoformat(text)
    if isinstance(value, float):
        return decimal.Decimal(repr(value)) == decimal.Decimal(text)
    return str(value) == text


def values(source: str, folder: str) -> None:
    with open(source, newline="") as f:
        want = {row["Summons Number"]: {name.strip(): text for name, text in row.items()} for row in csv.DictReader(f)}
    # A path carries no type, so each reader is told to leave partition values as text.
    path = pyarrow.dataset.dataset(folder).files[0].removeprefix(folder)
    keys = [part.split("=")[0] for part in path.split("/") if "=" in part]
    hive = pyarrow.dataset.partitioning(pyarrow.schema([(key, pyarrow.string()) for key in keys]), flavor="hive")
    result = duck.execute("FROM read_parquet(?, hive_types_autocast = false)", [f"{folder}/**/*.parquet"])
    readers = {
        "duckdb": [dict(zip([d[0] for d in result.description], row)) for row in result.fetchall()],
        "pyarrow": pyarrow.dataset.dataset(folder, partitioning=hive).to_table().to_pylist(),
        "polars": polars.read_parquet(folder, hive_schema=dict.fromkeys(keys, polars.String) or None).to_dicts(),
    }
    for reader, rows in readers.items():
        assert sorted(str(row["Summons Number"]) for row in rows) == sorted(want), f"{reader} has other rows"
        for row in rows:
            texts = want[str(row["Summons Number"])]
            assert row.keys() == texts.keys(), f"{reader} has other columns"
            for name, text in texts.items():
                assert same(text, row[name]), f"{reader}: {name} is {row[name]!r}, not {text!r}"
    print(f"duckdb, pyarrow and polars agree on {sum(map(len, want.values()))} values")


def totals(source: str, folder: str) -> None:
    want = duck.execute(
        """SELECT "Issue Date"::DATE, "Registration State", count(*), sum(fine::DECIMAL(7, 2))
           FROM read_csv(?) LEFT JOIN read_csv('data/violation_codes.csv') ON code = "Violation Code"
           WHERE "Registration State" <> '99' GROUP BY ALL ORDER BY ALL""",
        [source],
    ).fetchall()
    got = duck.execute("SELECT day, state, tickets, fines FROM read_parquet(?) ORDER BY ALL", [f"{folder}/*/*.parquet"]).fetchall()
    assert got == want, set(got) ^ set(want)
    print(f"{sum(row[2] for row in got)} tickets agree")


{"values": values, "totals": totals}[sys.argv[1]](*sys.argv[2:])
