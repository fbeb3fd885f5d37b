// Package parquet writes rows as a Hive-style folder of Parquet files, and reads
// such folders and any other Parquet file.
package parquet

import (
	"context"
	"io"

	"github.com/idemdata/idem/internal/schema"
	"github.com/idemdata/idem/internal/store"
)

// Target is where Write puts files.
type Target interface {
	// Create starts a file, given a relative name with slashes, such as
	// "k=v/part-00000.parquet". Closing the file makes it durable, and may be
	// slow. Create is called from several goroutines.
	Create(ctx context.Context, name string) (io.WriteCloser, error)
}

// Opener opens one of a Layout's files by its name.
type Opener func(ctx context.Context, name string) (store.File, error)

// File is a file that Write made.
type File struct {
	Name  string `json:"name"`
	Bytes int64  `json:"bytes"`
	Rows  int64  `json:"rows"`
	// Digest is the digest of the file's bytes.
	Digest string `json:"digest"`
}

// Layout describes a folder of Parquet files.
type Layout struct {
	// Files are sorted by name.
	Files []File `json:"files"`
	// Partitions counts the folders that hold files. Without partition columns that is one.
	Partitions int `json:"partitions"`
	// Keys are the partition columns, outermost folder first.
	Keys []Key `json:"keys,omitempty"`
}

// Key is a partition column. Its values are in the files' paths alone.
type Key struct {
	Name string      `json:"name"`
	Type schema.Type `json:"type"`
	// Place is the column's index among all columns.
	Place int `json:"place"`
	// Meaning is the column's batch.MeaningKey, if it has one.
	Meaning string `json:"meaning,omitempty"`
}
