package s3folder

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/idemdata/idem/internal/digest"
	"github.com/idemdata/idem/internal/ledger"
	"github.com/idemdata/idem/internal/sink/fileset"
	"github.com/idemdata/idem/internal/store"
)

// receiptFile lists the published objects, where their ETags are not those of
// the objects that they were copied from, as with multipart uploads and KMS.
// It only saves reading them, and a stale one is harmless: an ETag never changes its content.
const receiptFile = "published.json"

// identity is what a listing tells of an object.
type identity struct {
	name, etag string
	bytes      int64
}

func identify(f fileset.File) identity { return identity{f.Name, f.ETag, f.Bytes} }

func objectOf(folder string, f fileset.File) store.Object {
	return store.Object{Path: folder + "/" + f.Name, Size: f.Bytes, ETag: f.ETag}
}

// list returns the objects below a folder without digests, or nil if there are none.
func (v *visit) list(ctx context.Context, folder string) (*fileset.Manifest, error) {
	var files []fileset.File
	for o, err := range v.store.Walk(ctx, folder+"/") {
		if err != nil {
			return nil, err
		}
		files = append(files, fileset.File{Name: o.Path[len(folder)+1:], Bytes: o.Size, ETag: o.ETag})
	}
	return fileset.Found(files), nil
}

// manifest returns the stored manifest of h, or nil if it is missing or corrupt.
func (v *visit) manifest(ctx context.Context, h ledger.Handle) (m *fileset.Manifest, err error) {
	if m = v.manifests[h]; m == nil {
		m, err = v.learn(ctx, v.manifestPath(h))
		v.manifests[h] = m
	}
	return m, err
}

// learn reads a manifest, and remembers what content its ETags stand for.
func (v *visit) learn(ctx context.Context, path string) (*fileset.Manifest, error) {
	data, _, err := v.get(ctx, path)
	if err != nil {
		return nil, err
	}
	m, err := fileset.Decode(data, path)
	if m != nil {
		v.remember(m.Files)
	}
	return m, err
}

func (v *visit) remember(files []fileset.File) {
	for _, f := range files {
		if f.ETag != "" {
			v.digests[identify(f)] = f.Digest
		}
	}
}

// recognise fills in the digests that are known, and reports whether that is all of them.
func (v *visit) recognise(m *fileset.Manifest) bool {
	for i, f := range m.Files {
		m.Files[i].Digest = v.digests[identify(f)]
	}
	return !slices.ContainsFunc(m.Files, func(f fileset.File) bool { return f.Digest == "" })
}

// examine returns what a folder holds, or nil for nothing. It reads only the
// objects whose ETags it does not know from the manifests of the given versions.
func (v *visit) examine(ctx context.Context, folder string, versions ...ledger.Handle) (*fileset.Manifest, error) {
	found, err := v.list(ctx, folder)
	if found == nil || v.recognise(found) {
		return found, err
	}
	for _, h := range versions {
		if _, err := v.manifest(ctx, h); err != nil || v.recognise(found) {
			return found, err
		}
	}
	if folder == v.published {
		if _, err := v.learn(ctx, v.dir+"/"+receiptFile); err != nil || v.recognise(found) {
			return found, err
		}
	}
	return found, v.read(ctx, folder, found)
}

// read takes the digests that m lacks from the objects themselves.
func (v *visit) read(ctx context.Context, folder string, m *fileset.Manifest) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallel / 4) // each reader has several requests of its own
	for i, f := range m.Files {
		if f.Digest != "" {
			continue
		}
		group.Go(func() error {
			object, err := v.store.Open(ctx, objectOf(folder, f))
			if err != nil {
				return err
			}
			defer object.Close()
			m.Files[i].Digest, _, err = digest.Read(ctx, object)
			return err
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	v.remember(m.Files)
	return nil
}

// live returns what readers see.
func (v *visit) live(ctx context.Context) (*fileset.Manifest, error) {
	return v.examine(ctx, v.published, v.entry.Homes()...)
}

// sound returns the objects that a version is kept in, or nil if they are not all there and intact.
func (v *visit) sound(ctx context.Context, version *ledger.Version) (*fileset.Manifest, error) {
	if version == nil {
		return nil, nil
	}
	found, err := v.examine(ctx, v.data(version.Home), version.Home)
	if err != nil || !found.Describes(version) {
		return nil, err
	}
	return found, nil
}
