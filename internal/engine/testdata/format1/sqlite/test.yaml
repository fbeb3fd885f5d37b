
timezone: America/New_York
source: {path: in.csv, date_column: day, columns: {n: int}, bad_rows: {max: 1}}
lookups: {names: {path: names.csv}}
transform: [{sql: 'SELECT day, n, name FROM input JOIN names USING (n)'}]
checks: [{unique: [n]}]
sink: {database: 'sqlite:out.db', table: t, date_column: day}
