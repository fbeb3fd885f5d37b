//go:build linux

package torture

import (
	"fmt"
	"io/fs"
	"os"
	"strings"
)

// warehouse holds an Iceberg table's files.
type warehouse interface {
	location() string
	readFile(location string) ([]byte, error)
	// names returns the files' names below the location.
	names() ([]string, error)
}

type diskWarehouse string

func (w diskWarehouse) location() string { return string(w) }

func (diskWarehouse) readFile(location string) ([]byte, error) {
	return os.ReadFile(strings.TrimPrefix(location, "file://"))
}

func (w diskWarehouse) names() (names []string, err error) {
	err = fs.WalkDir(os.DirFS(string(w)), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			names = append(names, name)
		}
		return err
	})
	return names, err
}

type storeWarehouse struct{ *store }

func (w storeWarehouse) location() string { return "s3://" + w.name + "/warehouse" }

func (w storeWarehouse) readFile(location string) ([]byte, error) {
	data, err := w.get(w.arena.ctx, strings.TrimPrefix(location, "s3://"+w.name+"/"))
	if data == nil && err == nil {
		err = fmt.Errorf("%s: %w", location, fs.ErrNotExist)
	}
	return data, err
}

func (w storeWarehouse) names() (names []string, err error) {
	objects, err := w.list(w.arena.ctx, "")
	for _, o := range objects {
		names = append(names, strings.TrimPrefix(*o.Key, "warehouse/"))
	}
	return names, err
}
