package overview

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"
)

func cpuSeconds() float64 {
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it fails only for wrong arguments
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano()).Seconds()
}

// BenchmarkALargeProject times a request for the page of 200 pipelines with two years of days each, and
// reports what the look behind it costs. One pipeline is really run, and the others have hard links to its files.
func BenchmarkALargeProject(b *testing.B) {
	const pipelines, days = 200, 730
	f := newFixture(b)
	f.define("p0", perDate)
	for i := range days {
		date := time.Date(2023, 1, 1+i, 0, 0, 0, 0, time.UTC).Format(time.DateOnly)
		f.write("in/"+date+".csv", "n\n"+strings.Repeat("1\n", 1+i%50))
		f.must(f.run("p0", date))
	}
	out := filepath.Join(f.dir, "out")
	head, err := os.ReadFile(filepath.Join(out, "p0.idem", "head.json"))
	f.must(err)
	for i := 1; i < pipelines; i++ {
		name := fmt.Sprint("p", i)
		f.define(name, perDate)
		for _, suffix := range []string{"", ".idem"} {
			f.must(exec.CommandContext(b.Context(), "cp", "-al", filepath.Join(out, "p0"+suffix), filepath.Join(out, name+suffix)).Run())
		}
		f.must(os.Remove(filepath.Join(out, name+".idem", "head.json")))
		f.write("out/"+name+".idem/head.json", strings.Replace(string(head), `"p0"`, `"`+name+`"`, 1))
	}

	began, cpu := time.Now(), cpuSeconds()
	f.look()
	took, cpu := time.Since(began), cpuSeconds()-cpu
	f.mentions(f.text(), "All is well")
	var memory runtime.MemStats
	runtime.GC()
	runtime.ReadMemStats(&memory)

	var size int
	for b.Loop() {
		size = get(f.watcher, "/status").Body.Len()
	}
	b.ReportMetric(took.Seconds(), "s/look")
	b.ReportMetric(cpu, "CPU-s/look")
	b.ReportMetric(float64(size)/1024, "KiB/page")
	b.ReportMetric(float64(memory.HeapAlloc)/(1<<20), "MiB-heap")
}
