//go:build !linux

package torture

import "testing"

func TestTorture(t *testing.T) { t.Skip("needs Linux, to hold processes at their system calls") }
