// Package idem is the whole idem command line, for programs that add their own
// Go steps to it.
package idem

import (
	"os"

	"github.com/idemdata/idem/internal/cli"
)

// Options is what a program adds to the command line. The zero value is idem itself.
type Options struct {
	// Version is what --version prints. The default is that of the main module.
	Version string
}

// Main runs the command that os.Args names, and exits with its status.
func Main(o Options) {
	os.Exit(cli.Main(cli.Options{Version: o.Version}))
}
