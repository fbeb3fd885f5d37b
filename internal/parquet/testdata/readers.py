"""usage: readers.py FOLDER...

Fails unless pyarrow, DuckDB and Polars each read from a folder the rows of the
Arrow stream FOLDER.arrows, and unless its statistics are the true ones.
"""

import sys
from pathlib import Path

import duckdb
import polars as pl
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.dataset as ds
import pyarrow.parquet as pq


def as_text(keys, unparsed):
    """Keys of the types that a reader cannot take from a path."""
    return pa.schema([key.with_type(pa.string()) if unparsed(key.type) else key for key in keys])


def with_pyarrow(folder, keys):
    keys = as_text(keys, pa.types.is_decimal)
    return ds.dataset(folder, partitioning=ds.partitioning(keys, flavor="hive")).to_table()


def with_duckdb(folder, keys):
    db = duckdb.connect(config={"autoinstall_known_extensions": False})
    empty = db.from_arrow(keys.empty_table())
    types = ", ".join(f"'{name}': '{kind}'" for name, kind in zip(empty.columns, empty.types))
    return pa.table(db.sql(f"from read_parquet('{folder}/**/*.parquet', hive_types = {{{types}}})"))


def with_polars(folder, keys):
    types = pl.from_arrow(as_text(keys, pa.types.is_time).empty_table()).schema
    rows = pl.read_parquet(folder, hive_partitioning=True, hive_schema=types)
    return rows.with_columns(pl.col(key.name).str.to_time("%T%.f") for key in keys if pa.types.is_time(key.type)).to_arrow()


def plain(value):
    """Polars gives a map's entries as structs."""
    if isinstance(value, tuple):
        value = dict(zip(("key", "value"), value))
    if isinstance(value, dict):
        return {key: plain(inner) for key, inner in value.items()}
    return [plain(inner) for inner in value] if isinstance(value, list) else value


def spelled(column, kind):
    """Text tells the two zeros apart, and makes NaN equal to itself."""
    if not pa.types.is_nested(kind) and kind != pa.null():
        column = column.cast(kind)
    if pa.types.is_temporal(column.type):
        column = column.cast(pa.int32() if column.type.bit_width == 32 else pa.int64())
    return [repr(plain(value)) for value in column.to_pylist()]


def differences(folder):
    want = pa.ipc.open_stream(folder + ".arrows").read_all()
    files = sorted(Path(folder).rglob("*.parquet"))
    stored = pq.read_schema(files[0]).names
    keys = pa.schema([field for field in want.schema if field.name not in stored])
    for read in (with_pyarrow, with_duckdb, with_polars):
        try:
            got = read(folder, keys)
            order = pc.sort_indices(got["row"])
            for field in want.schema:
                values = spelled(got[field.name].take(order), field.type)
                wrong = [(a, b) for a, b in zip(values, spelled(want[field.name], field.type), strict=True) if a != b]
                if wrong:
                    yield f"{read.__name__}: {field}: got and want {wrong[:3]}"
                if read is with_pyarrow and field.name in stored and got.schema.field(field.name).type != field.type:
                    yield f"{read.__name__}: {field} is {got.schema.field(field.name).type}"
        except Exception as error:
            yield f"{read.__name__}: {error}"
    for path in files:
        yield from wrong_statistics(pq.ParquetFile(path))


def wrong_statistics(file):
    for group in range(file.num_row_groups):
        table, meta = file.read_row_group(group), file.metadata.row_group(group)
        for chunk in map(meta.column, range(meta.num_columns)):
            if chunk.path_in_schema not in table.column_names:
                continue
            values, stats = table[chunk.path_in_schema], chunk.statistics
            if pa.types.is_null(values.type) or pa.types.is_float16(values.type) or pa.types.is_duration(values.type):
                continue
            if stats.null_count != values.null_count:
                yield f"{chunk.path_in_schema} counts {stats.null_count} nulls of {values.null_count}"
            bounded = values.null_count < len(values) and not (pa.types.is_floating(values.type) and pc.any(pc.is_nan(values)).as_py())
            if stats.has_min_max != bounded:
                yield f"{chunk.path_in_schema} has bounds: {stats.has_min_max}"
            elif bounded:
                if pa.types.is_temporal(values.type):
                    values = values.cast(pa.int32() if values.type.bit_width == 32 else pa.int64())
                    bounds = {"min": stats.min_raw, "max": stats.max_raw}
                else:
                    bounds = {"min": stats.min, "max": stats.max}
                if bounds != pc.min_max(values).as_py():
                    yield f"{chunk.path_in_schema} has bounds {bounds}, want {pc.min_max(values)}"


found = [f"{Path(folder).name}: {line}" for folder in sys.argv[1:] for line in differences(folder)]
sys.exit("\n".join(found) or 0)
