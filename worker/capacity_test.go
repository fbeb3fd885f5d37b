package worker

import "testing"

func TestTransformsAreBoundedByCoresAndMemory(t *testing.T) {
	for _, tc := range []struct {
		cores int
		mib   int64
		want  int
	}{{8, 64 << 10, 8}, {8, 3500, 3}, {1, 8 << 10, 2}, {8, 512, 1}} {
		if got := transformsFor(tc.cores, tc.mib<<20); got != tc.want {
			t.Errorf("%d cores and %d MiB: got %d, want %d", tc.cores, tc.mib, got, tc.want)
		}
	}
}
