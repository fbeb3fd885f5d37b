// Package digest names content by its 128-bit XXH3 hash. The hash detects
// change and damage; it is no defence against forgery.
package digest

import (
	"context"
	"encoding/binary"
	"encoding/hex"
	"io"
	"sync"

	"github.com/zeebo/xxh3"
)

// Hasher digests a stream.
type Hasher struct{ state *xxh3.Hasher }

// New returns an empty Hasher.
func New() Hasher { return Hasher{xxh3.New()} }

// Write adds bytes. It never fails.
func (h Hasher) Write(p []byte) (int, error) { return h.state.Write(p) }

// Add adds each field with its length, so that ("ab", "c") and ("a", "bc") differ.
func (h Hasher) Add(fields ...string) {
	for _, field := range fields {
		_, _ = h.state.Write(binary.LittleEndian.AppendUint64(nil, uint64(len(field))))
		_, _ = h.state.WriteString(field)
	}
}

// String returns the digest of what was added, as 32 hexadecimal digits.
func (h Hasher) String() string {
	sum := h.state.Sum128().Bytes()
	return hex.EncodeToString(sum[:])
}

// Of returns the digest of a list of fields.
func Of(fields ...string) string {
	h := New()
	h.Add(fields...)
	return h.String()
}

var buffers = sync.Pool{New: func() any { return new([256 << 10]byte) }}

// Read returns the digest and the size of all that r gives.
func Read(ctx context.Context, r io.Reader) (sum string, size int64, err error) {
	buffer := buffers.Get().(*[256 << 10]byte)
	defer buffers.Put(buffer)
	h := New()
	for ctx.Err() == nil {
		n, err := r.Read(buffer[:])
		_, _ = h.Write(buffer[:n])
		size += int64(n)
		if err == io.EOF {
			return h.String(), size, nil
		} else if err != nil {
			return "", size, err
		}
	}
	return "", size, ctx.Err()
}
