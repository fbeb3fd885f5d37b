package engine

import (
	"github.com/idemdata/idem/internal/period"
	"github.com/idemdata/idem/internal/sink"
	"github.com/idemdata/idem/internal/sink/folder"
	"github.com/idemdata/idem/internal/sink/iceberg"
	"github.com/idemdata/idem/internal/sink/s3folder"
	tablesink "github.com/idemdata/idem/internal/sink/table"
	"github.com/idemdata/idem/internal/source"
	"github.com/idemdata/idem/internal/source/files"
	tablesource "github.com/idemdata/idem/internal/source/table"
	"github.com/idemdata/idem/internal/store"
	_ "github.com/idemdata/idem/internal/store/disk" // registers plain paths
	_ "github.com/idemdata/idem/internal/store/s3"   // registers s3://
	"github.com/idemdata/idem/pipeline"
)

// reserver is a sink whose folders no input may lie in.
type reserver interface{ Reserved() []string }

// open picks the sink and the sources that the pipeline's settings call for.
func (j *Job) open() error {
	out, err := j.openSink()
	if err != nil {
		return err
	}
	j.sink = out
	inputs := map[string]pipeline.Source{mainInput: j.pipeline.Source}
	for name, lookup := range j.pipeline.Lookups {
		inputs[lookupPrefix+name] = lookup
	}
	j.sources = map[string]source.Source{}
	for name, settings := range inputs {
		in, err := j.openSource(settings)
		if err != nil {
			return err
		}
		j.sources[name] = in
	}
	j.joinInputs()
	return nil
}

func (j *Job) openSink() (sink.Sink, error) {
	switch settings := j.pipeline.Sink; {
	case settings.Database != "":
		return tablesink.New(j.pipeline, j.calendar)
	case settings.Catalog != "":
		return iceberg.New(j.pipeline, j.calendar)
	case store.Scheme(settings.Path) != "":
		return s3folder.New(j.pipeline, j.calendar)
	}
	return folder.New(j.pipeline, j.calendar)
}

func (j *Job) openSource(settings pipeline.Source) (source.Source, error) {
	if settings.Database != "" {
		return tablesource.New(j.pipeline, settings, j.calendar)
	}
	var out files.Output
	if folders, ok := j.sink.(reserver); ok {
		_, layout := period.SplitTemplate(j.pipeline.Sink.Path)
		reserved := folders.Reserved()
		out = files.Output{Root: reserved[0], Layout: layout, Ledger: reserved[1], PartitionBy: j.pipeline.Sink.PartitionBy}
	}
	return files.New(j.pipeline, settings, j.calendar, new(store.Pool).For, out), nil
}
