//go:build linux

package torture

import (
	"bytes"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"

	"golang.org/x/sys/unix"
)

// process is one idem that the test has started. Only these are ever signalled.
type process struct {
	// name is also what it calls itself to PostgreSQL and to S3.
	name   string
	worker bool
	cmd    *exec.Cmd

	stdout, stderr output
	// spoke is closed at its first output.
	spoke, ended chan struct{}
	killed       atomic.Bool
	// staged says that the last thing it did with staging was to finish some.
	staged atomic.Bool
	// stepped gets a signal at each of its steps.
	stepped chan struct{}
	writer  sqliteWriter

	mu      sync.Mutex
	freezes int
}

type output struct {
	mu    sync.Mutex
	text  bytes.Buffer
	first func()
}

func (o *output) Write(p []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.text.Len() == 0 && o.first != nil {
		o.first()
	}
	return o.text.Write(p)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

// start runs idem with --json, behind a gate, until it ends or the arena does.
func (a *arena) start(args ...string) *process {
	p := &process{
		name: fmt.Sprintf("%s-%d", args[0], a.started.Add(1)), worker: args[0] == "worker",
		spoke: make(chan struct{}), ended: make(chan struct{}), stepped: make(chan struct{}, 1),
	}
	p.stdout.first = func() { close(p.spoke) }
	p.cmd = exec.CommandContext(a.ctx, a.idem, append(args, "--json")...)
	p.cmd.Dir, p.cmd.Stdout, p.cmd.Stderr = a.dir, &p.stdout, io.MultiWriter(&p.stderr, journalWriter{a, p.name})
	p.cmd.Env = slices.Concat(a.env, []string{"PGAPPNAME=" + p.name, "AWS_SDK_UA_APP_ID=" + p.name})
	// In the test's own group, a frozen process would bring SIGHUP on all of it when the shell exits.
	p.cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: unix.SIGKILL}
	a.notef("%s starts: %s", p.name, strings.Join(args, " "))

	begun := make(chan struct{})
	a.running.Go(func() {
		defer close(p.ended)
		runtime.LockOSThread()
		err := a.launch(p, args[0] != "serve")
		close(begun)
		if err != nil {
			a.fail(brokenTest, "starting %s: %v", p.name, err)
			return
		}
		_ = p.cmd.Wait() // its status is judged by whoever started it
		a.notef("%s ends: %v %s", p.name, p.cmd.ProcessState, strings.TrimSpace(p.stdout.String()))
		if text := p.stderr.String(); strings.Contains(text, "\ngoroutine ") || strings.Contains(text, "panicked") {
			a.fail(crash, "%s panicked:\n%s", p.name, text)
		}
	})
	<-begun
	return p
}

func (a *arena) launch(p *process, gated bool) error {
	if !gated {
		return p.cmd.Start()
	}
	_, rangeLocks := a.target.(sqliteTable)
	g, err := newGate(rangeLocks)
	if err != nil {
		return err
	}
	// Whoever hears from the process waits until it can be signalled.
	p.mu.Lock()
	defer p.mu.Unlock()
	a.processes.Store(p.name, p)
	a.running.Go(func() { g.serve(p.ended, func(c call) unix.Errno { return a.atCall(p, c) }) })
	return p.cmd.Start()
}

// atCall finds the step that a system call stands for, if any.
func (a *arena) atCall(p *process, c call) unix.Errno {
	if isStep, errno := p.writer.at(c); !isStep {
		return errno
	}
	s := step{process: p, what: c.name + " " + strings.TrimPrefix(c.path, a.volume.path), date: dateIn(c.path)}
	// A process holds a locked file in its cache for as long as it stages.
	if filepath.Base(filepath.Dir(c.path)) == "attempts" {
		if c.name == "unlink" {
			p.staged.Store(true)
			s.moment = staged
		} else if !strings.HasSuffix(c.path, " (deleted)") {
			p.staged.Store(false)
		}
	} else if local, ok := a.target.(localTarget); ok && c.name != "lock" && strings.HasPrefix(c.path, a.volume.path) {
		s.moment = local.momentOf(p, c)
	}
	if a.step(s) == refuse {
		return unix.EIO
	}
	return 0
}

func (a *arena) processNamed(name string) *process {
	p, _ := a.processes.Load(name)
	found, _ := p.(*process)
	return found
}

func (p *process) status() int { return p.cmd.ProcessState.ExitCode() }

func (p *process) signal(s os.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.send(s)
}

func (p *process) send(s os.Signal) {
	if p.cmd.Process != nil {
		_ = p.cmd.Process.Signal(s) // it may have ended
	}
}

// kill reports whether it was this call that ended the process.
func (p *process) kill() bool {
	first := !p.killed.Swap(true)
	p.signal(unix.SIGKILL)
	<-p.ended
	return first && p.status() < 0
}

func (p *process) freeze() (thaw func()) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.freezes++
	p.send(unix.SIGSTOP)
	return func() {
		p.mu.Lock()
		defer p.mu.Unlock()
		if p.freezes--; p.freezes == 0 {
			p.send(unix.SIGCONT)
		}
	}
}

func (p *process) limitFiles(size uint64) (lift func()) {
	var usual unix.Rlimit
	_ = unix.Getrlimit(unix.RLIMIT_FSIZE, &usual)
	set := func(limit uint64) {
		p.mu.Lock()
		defer p.mu.Unlock()
		if !closed(p.ended) {
			_ = unix.Prlimit(p.cmd.Process.Pid, unix.RLIMIT_FSIZE, &unix.Rlimit{Cur: limit, Max: usual.Max}, nil)
		}
	}
	set(size)
	return func() { set(usual.Cur) }
}
