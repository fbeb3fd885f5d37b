//go:build !race

package worker_test

import (
	"context"

	"github.com/idemdata/idem/internal/embedded"
)

// startShared starts the server that most tests use.
func startShared() (address string, stop func(), err error) {
	server, err := embedded.Start(context.Background(), embedded.Options{})
	if err != nil {
		return "", nil, err
	}
	return server.Address(), func() {}, nil
}
