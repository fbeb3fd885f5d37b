package release

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"testing"
)

// pack compresses a folder as a sample. Where a file names the folder, as the server's file and the
// ledger of a SQLite source do, it gets a made-up path of the same length, which keeps binary files sound.
func pack(t *testing.T, dir string) []byte {
	madeUp := "/sample" + strings.Repeat("_", len(dir)-len("/sample"))
	var packed bytes.Buffer
	archive := zip.NewWriter(&packed)
	check(t, fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		content, err := fs.ReadFile(os.DirFS(dir), name)
		check(t, err)
		file, err := archive.Create(name)
		check(t, err)
		_, err = file.Write(bytes.ReplaceAll(content, []byte(dir), []byte(madeUp)))
		return err
	}))
	check(t, archive.Close())
	return packed.Bytes()
}

// unpack returns a new project with a sample's files.
func unpack(t *testing.T, sample []byte) *project {
	archive, err := zip.NewReader(bytes.NewReader(sample), int64(len(sample)))
	check(t, err)
	p := &project{T: t, dir: t.TempDir()}
	check(t, os.CopyFS(p.dir, archive))
	return p
}

// expectOK requires the first days of March 2024 to be ok, and to give the same rows when they are built again.
func (p *project) expectOK(file string, days int) {
	p.Helper()
	stdout := p.expect(fmt.Sprintf("verify %s --from 2024-03-01 --to 2024-03-%02d --recompute --json", file, days))
	if strings.Count(stdout, `"state":"ok"`) != days {
		p.Errorf("%s does not have %d dates that are ok: %s", file, days, stdout)
	}
}
