"""Plays another engine, with pyiceberg: engine.py CATALOG_FILE COMMAND [ARGUMENT]."""

import datetime as dt
import json
import os
import sys

import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from pyiceberg.catalog.sql import SqlCatalog
from pyiceberg.conversions import from_bytes
from pyiceberg.io.pyarrow import compute_statistics_plan, data_file_statistics_from_parquet_metadata, parquet_path_to_id_mapping
from pyiceberg.schema import sanitize_column_names
from pyiceberg.transforms import parse_transform
from pyiceberg.utils.datetime import date_to_days, datetime_to_micros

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
elif command == "transforms":
    schema = pa.schema(
        [
            ("id", pa.int64()), ("day", pa.date32()), ("state", pa.string()), ("moment", pa.timestamp("us", "UTC")),
            ("fine", pa.decimal128(20, 2)), ("fee", pa.decimal128(5, 1)), ("paid", pa.bool_()), ("car", pa.struct([("make", pa.string())])),
        ]
    )  # fmt: skip
    catalog.create_namespace("parking")
    with catalog.create_table("parking.tickets", schema).update_spec() as spec:
        for i, (column, transform) in enumerate(field.split(":") for field in arguments):
            spec.add_field(column, parse_transform(transform), f"p{i}")
elif command == "audit":
    # Works out each manifest entry again from its file, and prints the number of files and of rows.
    table = catalog.load_table("parking.tickets")
    schema, spelt = table.schema(), sanitize_column_names(table.schema())
    files = [task.file for task in table.scan().plan_files()]
    assert len({repr(f.partition) for f in files}) == len(files), "a partition is in two files"
    for f in files:
        stored = pyarrow.parquet.ParquetFile(f.file_path.removeprefix("file://"))
        want = data_file_statistics_from_parquet_metadata(stored.metadata, compute_statistics_plan(spelt, {}), parquet_path_to_id_mapping(spelt))
        want = want.to_serialized_dict()
        assert f.file_size_in_bytes == os.path.getsize(f.file_path.removeprefix("file://"))
        for fact in ("record_count", "column_sizes", "value_counts", "null_value_counts", "split_offsets"):
            assert getattr(f, fact) == want[fact], (fact, getattr(f, fact), want[fact])
        for fact in ("lower_bounds", "upper_bounds"):
            got, wanted = ({c.name: from_bytes(c.field_type, b[c.field_id]) for c in schema.fields if b.get(c.field_id)} for b in (getattr(f, fact), want[fact]))
            assert got == wanted, (fact, got, wanted)
        for row in stored.read().to_pylist():
            for i, field in enumerate(table.spec().fields):
                value = row
                for name in spelt.find_column_name(field.source_id).split("."):
                    value = value and value[name]
                if isinstance(value, dt.datetime):
                    value = datetime_to_micros(value)
                elif isinstance(value, dt.date):
                    value = date_to_days(value)
                assert f.partition[i] == field.transform.transform(schema.find_type(field.source_id))(value), (field, f.partition, row)
    print(len(files), table.scan().to_arrow().num_rows)
elif command == "find":
    # Prints the number of files that each filter leaves to read, and of the rows that it finds.
    table = catalog.load_table("parking.tickets")
    for scan in map(table.scan, arguments):
        print(len(list(scan.plan_files())), scan.to_arrow().num_rows)
