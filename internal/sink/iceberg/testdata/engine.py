"""Plays another engine, with pyiceberg: engine.py CATALOG_FILE COMMAND [ARGUMENT]."""

import datetime as dt
import json
import os
import sys

import pyarrow as pa
import pyarrow.csv
from pyiceberg.catalog.sql import SqlCatalog

file, command, *arguments = sys.argv[1:]
catalog = SqlCatalog(
    "theirs" if command in ("create", "dump-theirs") else "default",
    uri="sqlite:///" + file,
    warehouse="file://" + os.path.join(os.path.dirname(file), "theirs"),
)

if command == "create":
    layout = arguments[0]
    days = [dt.date(2024, 3, 1), dt.date(2024, 3, 2), dt.date(2024, 3, 1), None]
    schema = pa.schema(
        [pa.field("id", pa.int32(), nullable=False), ("state", pa.large_string()), ("day", pa.date32()), ("extra", pa.float64())]
    )
    catalog.create_namespace("parking")
    table = catalog.create_table("parking.tickets", schema, properties={"format-version": "1" if layout == "v1" else "2"})
    if layout == "partitioned":
        with table.update_spec() as spec:
            spec.add_identity("day")
    table.append(pa.table([[10, 11, 12, 13], ["MA", "RI", "VT", "ME"], days, [0.5] * 4], schema=schema))
elif command.startswith("dump"):
    rows = catalog.load_table("parking.tickets").scan(*arguments).to_arrow().to_pylist()
    for row in sorted(rows, key=lambda row: row["id"]):
        print(json.dumps(list(row.values()), default=str, ensure_ascii=False))
elif command == "compare":
    table = catalog.load_table("parking.tickets")
    got = table.scan(row_filter="day = '2024-03-01'").to_arrow().drop_columns("day")
    options = pyarrow.csv.ConvertOptions(column_types=got.schema, null_values=[""], strings_can_be_null=True)
    want = pyarrow.csv.read_csv(arguments[0], convert_options=options)
    assert sorted(map(repr, got.to_pylist())) == sorted(map(repr, want.to_pylist()))
    print(got.num_rows, table.inspect.partitions().num_rows, len(table.history()))
