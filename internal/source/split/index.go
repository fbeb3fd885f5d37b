// Package split sorts an input's rows by date, into one cache file from which
// each date reads just its own. Values stay as the input spelt them, so a split
// holds for any schema, and one date's bad value fails no other.
package split

import (
	"bufio"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/zeebo/xxh3"

	"github.com/idemdata/idem/internal/digest"
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/source"
)

// Extension ends a split's file name. It holds the format version, so that a
// file of another format is never opened, and is evicted in time.
const Extension = ".split3"

// Index says where each date's rows are. A split's file is segments of rows,
// then the index as JSON, then its offset and its hash in eight bytes each.
type Index struct {
	// Rows counts all rows of the input, rejects too.
	Rows int64
	// Malformed rows could not be cut into columns, and Undated ones have no readable date.
	Malformed, Undated Rejects
	Guesses            map[string]string
	Headers            []Header `json:"Layouts"`
	// Dates has the Unix time of each date's start for its key.
	Dates map[int64]*DateRows `json:"Shares"`
}

// DateRows is one date's rows.
type DateRows struct {
	Rows, Bytes int64
	// Digest covers the rows' values and order, and not their files or lines.
	Digest string
	// Files lists the files that hold the rows, as places in Options.Files.
	Files    []int
	Segments []Segment
}

// Rejects are rows that belong to no date.
type Rejects struct {
	Count    int64
	First    source.Reject
	Segments []Segment
}

// Segment is a run of whole rows in the file.
type Segment struct {
	Offset, Length int64
	Hash           uint64
}

// RowsOf returns a date's rows, of which there may be none.
func (x *Index) RowsOf(date period.Period) DateRows {
	if own, ok := x.Dates[date.Start.Unix()]; ok {
		return *own
	}
	return DateRows{Digest: digest.Of()}
}

// EachReject calls reject for every row that belongs to no date.
func (x *Index) EachReject(content *os.File, reject func(source.Reject) error) error {
	for _, rejects := range []Rejects{x.Malformed, x.Undated} {
		for _, segment := range rejects.Segments {
			rows := json.NewDecoder(bufio.NewReader(io.NewSectionReader(content, segment.Offset, segment.Length)))
			for rows.More() {
				var row source.Reject
				if err := rows.Decode(&row); err != nil {
					return damaged(content)
				}
				if err := reject(row); err != nil {
					return err
				}
			}
		}
	}
	return nil
}

// damaged removes a bad split, so that the retry makes it again.
func damaged(content *os.File) error {
	_ = os.Remove(content.Name())
	return fmt.Errorf("the cached split %q was damaged, and has been removed", content.Name())
}

func (x *Index) encode(offset int64) ([]byte, error) {
	encoded, err := json.Marshal(x)
	hash := xxh3.Hash(encoded)
	return binary.LittleEndian.AppendUint64(binary.LittleEndian.AppendUint64(encoded, uint64(offset)), hash), err
}

func readIndex(path string) (*Index, error) {
	content, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer content.Close()
	var tail [16]byte
	end, err := content.Seek(-int64(len(tail)), io.SeekEnd)
	if err == nil {
		_, err = io.ReadFull(content, tail[:])
	}
	if err != nil {
		return nil, err
	}
	offset := int64(binary.LittleEndian.Uint64(tail[:]))
	if offset < 0 || offset > end || end-offset > 1<<30 {
		return nil, errors.New("no index")
	}
	encoded := make([]byte, end-offset)
	if _, err := content.ReadAt(encoded, offset); err != nil || xxh3.Hash(encoded) != binary.LittleEndian.Uint64(tail[8:]) {
		return nil, errors.New("damaged index")
	}
	var index Index
	if err := json.Unmarshal(encoded, &index); err != nil {
		return nil, err
	}
	return &index, nil
}
