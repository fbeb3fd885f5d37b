package release

import (
	"bufio"
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"
)

// timeout bounds a wait for something that should happen, and the life of each process.
const timeout = 6 * time.Minute

// project is a folder in which a test runs idem.
type project struct {
	*testing.T
	dir string
	env []string
}

func (p *project) write(name, content string) {
	path := filepath.Join(p.dir, name)
	check(p.T, os.MkdirAll(filepath.Dir(path), 0o755))
	check(p.T, os.WriteFile(path, []byte(content), 0o644))
}

func (p *project) read(name string) []byte {
	content, err := os.ReadFile(filepath.Join(p.dir, name))
	check(p.T, err)
	return content
}

// command prepares idem with arguments that hold no spaces.
func (p *project) command(line string) *exec.Cmd {
	ctx, cancel := context.WithTimeout(p.Context(), timeout)
	p.Cleanup(cancel)
	cmd := exec.CommandContext(ctx, "idem", strings.Fields(line)...)
	cmd.Dir, cmd.Env = p.dir, append(os.Environ(), p.env...)
	return cmd
}

type result struct {
	stdout, stderr string
	status         int
}

func (p *project) run(line string) result {
	p.Helper()
	var stdout, stderr strings.Builder
	cmd := p.command(line)
	cmd.Stdout, cmd.Stderr = &stdout, &stderr
	if err := cmd.Run(); cmd.ProcessState == nil {
		p.Fatal(err)
	}
	return result{stdout.String(), stderr.String(), cmd.ProcessState.ExitCode()}
}

// expect runs a command that must succeed, and print each of the given texts.
func (p *project) expect(line string, texts ...string) string {
	p.Helper()
	r := p.run(line)
	if r.status != 0 {
		p.Fatalf("idem %s: exit status %d\n%s%s", line, r.status, r.stdout, r.stderr)
	}
	for _, text := range texts {
		if !strings.Contains(r.stdout, text) {
			p.Errorf("idem %s did not print %s:\n%s%s", line, text, r.stdout, r.stderr)
		}
	}
	return r.stdout
}

// await repeats a command until it prints text, since Temporal's lists lag behind.
func (p *project) await(line, text string) {
	p.Helper()
	for deadline := time.Now().Add(timeout); !strings.Contains(p.expect(line), text); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			p.Fatalf("idem %s never printed %s", line, text)
		}
	}
}

// server is a running idem serve or idem worker.
type server struct {
	Address, HTTP string

	cmd *exec.Cmd
	// ready is the line that it printed once it was.
	ready string
}

func (p *project) start(line string) *server {
	p.Helper()
	s := &server{cmd: p.command(line + " --json")}
	s.cmd.Stderr = p.Output()
	stdout, err := s.cmd.StdoutPipe()
	check(p.T, err)
	check(p.T, s.cmd.Start())
	p.Cleanup(func() { stop(s.cmd, os.Kill) })
	s.ready, err = bufio.NewReader(stdout).ReadString('\n')
	check(p.T, err)
	check(p.T, json.Unmarshal([]byte(s.ready), s))
	return s
}

// serve starts idem serve on a free port, and points the project's later commands at it.
func (p *project) serve(args string) *server {
	p.Helper()
	s := p.start("serve --port 0 " + args)
	if s.Address == "" {
		p.Fatalf("idem serve printed no address: %s", s.ready)
	}
	p.env = append(p.env, "TEMPORAL_ADDRESS="+s.Address)
	return s
}

// stop signals a process, and returns its exit status.
func stop(cmd *exec.Cmd, signal os.Signal) int {
	_ = cmd.Process.Signal(signal) // it may have ended
	_ = cmd.Wait()                 // the status tells
	return cmd.ProcessState.ExitCode()
}
