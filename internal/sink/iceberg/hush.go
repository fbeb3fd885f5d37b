package iceberg

import (
	"bytes"
	"io"
	"log"
	"sync"
)

// hushing keeps one opening of a catalog from restoring another's filter.
var hushing sync.Mutex

// hushLayoutWarning keeps one line out of the standard log until restore is called. The library
// advises migrating catalogs that pyiceberg made, through a setting that idem neither has nor needs.
func hushLayoutWarning() (restore func()) {
	hushing.Lock()
	usual := log.Writer()
	log.SetOutput(withoutLayoutWarning{usual})
	return func() {
		log.SetOutput(usual)
		hushing.Unlock()
	}
}

type withoutLayoutWarning struct{ io.Writer }

func (w withoutLayoutWarning) Write(line []byte) (int, error) {
	if bytes.Contains(line, []byte("iceberg_tables is on the legacy V0 schema")) {
		return len(line), nil
	}
	return w.Writer.Write(line)
}
