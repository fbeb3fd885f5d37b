package iceberg

import (
	"bytes"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/apache/iceberg-go/table"
)

// restoreEmptyBounds mends the manifest list of t's current snapshot, which is not committed yet. Where the
// empty text bounds a manifest's partitions, the library writes no bound, and readers take that to
// mean that all values are null: a filter on the column would then skip the manifest, and lose its rows.
func restoreEmptyBounds(t *table.Table, files *storage) error {
	// mayBeEmpty holds the places of such fields in each partition spec.
	mayBeEmpty, columns := map[int32][]int{}, t.Schema()
	for _, spec := range t.Metadata().PartitionSpecs() {
		for i, field := range spec.PartitionType(columns).FieldList {
			if field.Type == iceberg.PrimitiveTypes.String || field.Type == iceberg.PrimitiveTypes.Binary {
				mayBeEmpty[int32(spec.ID())] = append(mayBeEmpty[int32(spec.ID())], i)
			}
		}
	}
	if len(mayBeEmpty) == 0 {
		return nil
	}
	snapshot := t.CurrentSnapshot()
	manifests, err := snapshot.Manifests(files)
	if err != nil {
		return err
	}
	manifests, mended := slices.Clone(manifests), false
	for i, m := range manifests {
		summaries, lacking := slices.Clone(m.Partitions()), false
		for _, at := range mayBeEmpty[m.PartitionSpecID()] {
			if at >= len(summaries) {
				break
			}
			// If the values are all null after all, these bounds only make a reader open one manifest more.
			for _, bound := range []**[]byte{&summaries[at].LowerBound, &summaries[at].UpperBound} {
				if *bound == nil || **bound == nil {
					*bound, lacking = &[]byte{}, true
				}
			}
		}
		if lacking {
			manifests[i], mended = withSummaries(m, summaries), true
		}
	}
	if !mended {
		return nil
	}
	var list bytes.Buffer
	err = iceberg.WriteManifestList(t.Metadata().Version(), &list,
		snapshot.SnapshotID, snapshot.ParentSnapshotID, &snapshot.SequenceNumber, 0, manifests)
	if err != nil {
		return err
	}
	return files.WriteFile(snapshot.ManifestList, list.Bytes())
}

func withSummaries(m iceberg.ManifestFile, summaries []iceberg.FieldSummary) iceberg.ManifestFile {
	return iceberg.NewManifestFile(m.Version(), m.FilePath(), m.Length(), m.PartitionSpecID(), m.SnapshotID()).
		Content(m.ManifestContent()).SequenceNum(m.SequenceNum(), m.MinSequenceNum()).KeyMetadata(m.KeyMetadata()).
		AddedFiles(m.AddedDataFiles()).ExistingFiles(m.ExistingDataFiles()).DeletedFiles(m.DeletedDataFiles()).
		AddedRows(m.AddedRows()).ExistingRows(m.ExistingRows()).DeletedRows(m.DeletedRows()).
		Partitions(summaries).Build()
}
