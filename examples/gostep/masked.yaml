name: masked
source:
  path: ../data/violations.csv
  date_column: Issue Date
  columns: {Plate ID: text}
transform:
  - go: mask_plates
sink:
  path: out/{run_id}
