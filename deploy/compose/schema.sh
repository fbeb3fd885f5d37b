#!/bin/sh
# Creates Temporal's two databases, or brings them up to date. $1 is the folder of its schemas.
set -eu

migrate() {
  temporal-sql-tool --database "$1" create-database
  temporal-sql-tool --database "$1" setup-schema --version 0.0
  temporal-sql-tool --database "$1" update-schema --schema-dir "$2/versioned"
}

migrate temporal "$1/temporal"
migrate temporal_visibility "$1/visibility"
