// Package idem is the whole idem command line, for programs that add their own
// Go steps to it.
package idem

import (
	"os"

	"github.com/idemdata/idem/internal/cli"
	"github.com/idemdata/idem/worker"
)

// Step is a transformation written in Go: a name, a version and a function over Arrow batches.
type Step = worker.Step

// Date is the period that a Step is run for.
type Date = worker.Date

// Options is what a program adds to the command line. The zero value is idem itself.
type Options struct {
	// Steps are the functions that pipelines can name with "go: NAME".
	Steps []Step
	// Version is what --version prints. The default is that of the main module.
	Version string
}

// Main runs the command that os.Args names, and exits with its status.
func Main(o Options) {
	os.Exit(cli.Main(cli.Options{Steps: o.Steps, Version: o.Version}))
}
