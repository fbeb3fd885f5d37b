//go:build race

package worker_test

import "github.com/idemdata/idem/internal/testenv"

// startShared starts the temporal CLI's server, since building ours again for the race detector takes many minutes.
func startShared() (address string, stop func(), err error) {
	program, err := testenv.Find("temporal")
	if err != nil {
		return "", nil, err
	}
	return startDevServer(program, "--search-attribute", "IdemPipeline=Keyword", "--search-attribute", "IdemDate=Keyword")
}
