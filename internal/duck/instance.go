// Package duck runs DuckDB queries over streams of batches.
//
// A session has an instance of DuckDB to itself, on one thread and under a
// fixed memory limit, and is fed full chunks whatever the batches' sizes. So a
// query takes the same path on every machine and beside any other work: its
// rows come in one order, and its floats are added in one order.
package duck

import (
	"cmp"
	"fmt"
	"os"
	"regexp"
	"sync"
	"time"
	"unsafe"

	capi "github.com/duckdb/duckdb-go-bindings"

	"github.com/idemdata/idem/internal/fault"
)

const (
	memoryVariable     = "IDEM_MEMORY_LIMIT"
	defaultMemoryLimit = "1GiB"
	// idleTimeout is how long an unused instance waits for another session.
	idleTimeout = time.Minute
)

var memorySyntax = regexp.MustCompile(`(?i)^[1-9]\d{0,5}(\.\d+)? ?[MGT]i?B$`)

// instance is a DuckDB database that holds no data. Sessions reuse it one after another,
// because opening one costs more than a small date's whole query.
type instance struct {
	db      capi.Database
	config  instanceConfig
	scratch string
	self    unsafe.Pointer // what DuckDB's callbacks find the instance by
	session *Session
	expiry  *time.Timer
}

type instanceConfig struct{ memoryLimit, tempDir string }

var idle struct {
	sync.Mutex
	instances []*instance
}

// acquire returns an idle instance, or else a new one.
func acquire() (*instance, error) {
	config := instanceConfig{cmp.Or(os.Getenv(memoryVariable), defaultMemoryLimit), os.TempDir()}
	if !memorySyntax.MatchString(config.memoryLimit) {
		return nil, fault.Errorf(fault.Settings, "%s is %q: use a size such as 512MiB or 4GB", memoryVariable, config.memoryLimit)
	}
	for in := takeIdle(); in != nil; in = takeIdle() {
		if in.config == config {
			return in, nil
		}
		in.close()
	}
	return newInstance(config)
}

func takeIdle() *instance {
	idle.Lock()
	defer idle.Unlock()
	for len(idle.instances) > 0 {
		last := len(idle.instances) - 1
		in := idle.instances[last]
		idle.instances = idle.instances[:last]
		if in.expiry.Stop() {
			return in
		}
	}
	return nil
}

func (in *instance) release() {
	idle.Lock()
	defer idle.Unlock()
	in.session = nil
	in.expiry = time.AfterFunc(idleTimeout, in.close)
	idle.instances = append(idle.instances, in)
}

func newInstance(config instanceConfig) (*instance, error) {
	in := &instance{config: config, scratch: scratchName(config.tempDir)}
	var settings capi.Config
	if capi.CreateConfig(&settings) != capi.StateSuccess {
		return nil, fmt.Errorf("configuring DuckDB %s", capi.LibraryVersion())
	}
	defer capi.DestroyConfig(&settings)
	for _, setting := range [][2]string{
		{"threads", "1"},
		{"memory_limit", config.memoryLimit},
		{"temp_directory", spillDir(in.scratch)},
		// It turns de-duplication by row_number() into an aggregate that cannot spill.
		{"disabled_optimizers", "top_n_window_elimination"},
		{"autoinstall_known_extensions", "false"},
		{"autoload_known_extensions", "false"},
		{"allow_community_extensions", "false"},
		{"allow_persistent_secrets", "false"},
		{"enable_external_access", "false"},
	} {
		if capi.SetConfig(settings, setting[0], setting[1]) != capi.StateSuccess {
			return nil, fault.Errorf(fault.Settings, "DuckDB does not accept %s = %q", setting[0], setting[1])
		}
	}
	var message string
	if capi.OpenExt(":memory:", &in.db, settings, &message) != capi.StateSuccess {
		return nil, fmt.Errorf("starting DuckDB: %s", message)
	}
	if err := in.registerCallbacks(); err != nil {
		in.close()
		return nil, err
	}
	return in, nil
}

func (in *instance) close() {
	capi.Close(&in.db)
	idemDuckForget(in.self)
}
