package cli

import (
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/idemdata/idem/internal/pipelinefiles"
)

type validation struct {
	File     string `json:"file"`
	Pipeline string `json:"pipeline,omitempty"`
	Valid    bool   `json:"valid"`
	Error    string `json:"error,omitempty"`
}

func (a *app) validateCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "validate PATH...",
		Short: "Check pipeline files without reading any data",
		Long: `Checks pipeline files, or folders of them: keys, values, SQL, and that no two
share a name. It touches neither source nor sink.`,
		Example:           "  idem validate parking.yaml\n  idem validate pipelines/",
		Args:              minArgs("the pipeline file"),
		ValidArgsFunction: completePipelines,
		RunE:              func(cmd *cobra.Command, args []string) error { return a.validate(cmd.Context(), args) },
	}
}

func (a *app) validate(ctx context.Context, paths []string) error {
	files, err := pipelineFiles(paths)
	if err != nil {
		return err
	}
	var results []validation
	var failures []error
	owners := map[string]string{}
	for _, file := range files {
		result := validation{File: file}
		result.Pipeline, err = a.validateFile(ctx, file)
		if owner, taken := owners[result.Pipeline]; err == nil && taken {
			err = usagef("%s: the name %q is taken by %s: rename one of them", file, result.Pipeline, owner)
		}
		result.Valid = err == nil
		if result.Valid {
			owners[result.Pipeline] = file
		} else {
			result.Error, failures = err.Error(), append(failures, err)
			a.notef("%v", err)
		}
		results = append(results, result)
		if result.Valid && !a.json {
			a.printf("%s: ok", file)
		}
	}
	if a.json {
		a.printJSON(struct {
			Files []validation `json:"files"`
		}{results})
	}
	if len(failures) > 0 {
		return reported{errors.Join(failures...)}
	}
	return nil
}

func (a *app) validateFile(ctx context.Context, file string) (name string, err error) {
	job, err := a.loadJob(ctx, file)
	if err != nil {
		return "", err
	}
	return job.Pipeline().Name, job.Close()
}

// pipelineFiles replaces each folder by the pipeline files in it.
func pipelineFiles(paths []string) (files []string, err error) {
	for _, path := range paths {
		found, err := pipelinefiles.In(path)
		if err != nil {
			found = []string{path} // it is a file, or else loading it tells what is wrong
		}
		if len(found) == 0 {
			return nil, usagef("the folder %q has no .yaml or .yml file: name a pipeline file, or a folder of them", path)
		}
		files = append(files, found...)
	}
	return files, nil
}
