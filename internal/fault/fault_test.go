package fault

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"syscall"
	"testing"
)

func TestAFullDiskIsLastingAndHasANextMove(t *testing.T) {
	full := fmt.Errorf("saving: %w", &fs.PathError{Op: "write", Path: "entry.json", Err: syscall.ENOSPC})
	if KindOf(full) != Storage || !strings.Contains(Message(full), "free some space") {
		t.Errorf("%q: %s", KindOf(full), Message(full))
	}
	for _, err := range []error{Errorf(Storage, "the disk is full: %w", full), errors.New("reset")} {
		if Message(err) != err.Error() {
			t.Errorf("%q became %q", err, Message(err))
		}
	}
}
