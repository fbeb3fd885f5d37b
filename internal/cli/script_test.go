package cli

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"github.com/idemdata/idem/internal/testenv"
)

func TestScripts(t *testing.T) { runScripts(t, "testdata/script") }

func TestParkingSample(t *testing.T) {
	runScripts(t, "testdata/parking", "SAMPLE="+testenv.Shared(t, "data", "pv_2018_sample.csv"))
}

// runScripts runs the scripts in a folder, with these commands besides testscript's own:
//
//	exits STATUS ARGS...       run idem, and expect that exit status
//	until PATTERN ARGS...      run idem until its stdout matches
//	start NAME ARGS...         start idem in the background
//	serve NAME ARGS...         start idem serve on free ports, and set $ADDRESS
//	says NAME PATTERN          wait for a match in its stderr
//	signal NAME INT|TERM|KILL
//	ends NAME STATUS           wait for it to exit; stdout and stderr then hold its output
//	await FILE                 wait for a file to exist
//	capture VAR PATTERN        set a variable to the pattern's group in stdout
//	glob N PATTERN             expect that many paths to match
//	tree DIR FILE [times]      list the files under DIR, with hashes, in FILE
func runScripts(t *testing.T, dir string, vars ...string) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: dir,
		Setup: func(env *testscript.Env) error {
			for _, pair := range os.Environ() {
				if strings.HasPrefix(pair, "AWS_") || strings.HasPrefix(pair, "TEMPORAL_") {
					env.Vars = append(env.Vars, pair) // as testenv.Isolate left them
				}
			}
			env.Vars = append(append(env.Vars, vars...), "IDEM_CACHE_DIR="+filepath.Join(env.WorkDir, ".cache"))
			env.Values[scriptKey{}] = &script{env: slices.Clone(env.Vars), processes: map[string]*process{}}
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"exits":   command((*script).exits),
			"until":   command((*script).until),
			"start":   command((*script).start),
			"serve":   command((*script).serve),
			"says":    command((*script).says),
			"signal":  command((*script).signal),
			"ends":    command((*script).ends),
			"await":   command((*script).await),
			"capture": command((*script).capture),
			"glob":    command((*script).glob),
			"tree":    command((*script).tree),
		},
	})
}

type scriptKey struct{}

type script struct {
	*testscript.TestScript
	env       []string
	processes map[string]*process
}

func command(run func(*script, []string)) func(*testscript.TestScript, bool, []string) {
	return func(ts *testscript.TestScript, negated bool, args []string) {
		if negated {
			ts.Fatalf("this command cannot be negated")
		}
		s := ts.Value(scriptKey{}).(*script)
		s.TestScript = ts
		run(s, args)
	}
}

func (s *script) exits(args []string) {
	status, err := 0, s.Exec("idem", args[1:]...)
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		status, err = exit.ExitCode(), nil
	}
	s.Check(err)
	if strconv.Itoa(status) != args[0] {
		s.Fatalf("exit status %d, want %s", status, args[0])
	}
}

func (s *script) until(args []string) {
	pattern := regexp.MustCompile("(?m)" + args[0])
	if !eventually(func() bool {
		s.Check(s.Exec("idem", args[1:]...))
		return pattern.MatchString(s.ReadFile("stdout"))
	}) {
		s.Fatalf("stdout never matched")
	}
}

func (s *script) start(args []string) {
	p, err := launch(s.MkAbs("."), s.env, args[1:]...)
	s.Check(err)
	s.processes[args[0]] = p
	s.Defer(p.kill)
}

func (s *script) serve(args []string) {
	s.start(slices.Concat(args[:1], serveArgs, args[1:]))
	ready, err := s.processes[args[0]].ready()
	s.Check(err)
	s.Setenv("ADDRESS", ready.Address)
}

func (s *script) says(args []string) {
	p, pattern := s.processes[args[0]], regexp.MustCompile(args[1])
	if !eventually(func() bool { return pattern.MatchString(p.said()) }) {
		s.Fatalf("it said only:\n%s", p.said())
	}
}

func (s *script) signal(args []string) {
	signals := map[string]os.Signal{"INT": syscall.SIGINT, "TERM": syscall.SIGTERM, "KILL": syscall.SIGKILL}
	s.Check(s.processes[args[0]].cmd.Process.Signal(signals[args[1]]))
}

func (s *script) ends(args []string) {
	p := s.processes[args[0]]
	stdout, status := p.wait()
	fmt.Fprint(s.Stdout(), stdout)
	fmt.Fprint(s.Stderr(), p.said())
	if strconv.Itoa(status) != args[1] {
		s.Fatalf("exit status %d, want %s:\n%s%s", status, args[1], stdout, p.said())
	}
}

func (s *script) await(args []string) {
	if !eventually(func() bool { return exists(s.MkAbs(args[0])) }) {
		s.Fatalf("%s did not appear", args[0])
	}
}

func (s *script) capture(args []string) {
	match := regexp.MustCompile(args[1]).FindStringSubmatch(s.ReadFile("stdout"))
	if match == nil {
		s.Fatalf("no match in stdout")
	}
	s.Setenv(args[0], match[1])
}

func (s *script) glob(args []string) {
	matches, err := filepath.Glob(s.MkAbs(args[1]))
	if s.Check(err); strconv.Itoa(len(matches)) != args[0] {
		s.Fatalf("%d paths match: %q", len(matches), matches)
	}
}

func (s *script) tree(args []string) {
	var list strings.Builder
	root := s.MkAbs(args[0])
	s.Check(filepath.Walk(root, func(path string, info os.FileInfo, err error) error {
		if err != nil || info.IsDir() {
			return err
		}
		fmt.Fprintf(&list, "%s %x", strings.TrimPrefix(path, root), sha256.Sum256([]byte(s.ReadFile(path))))
		if len(args) > 2 {
			fmt.Fprint(&list, " ", info.ModTime().UnixNano())
		}
		list.WriteString("\n")
		return nil
	}))
	s.Check(os.WriteFile(s.MkAbs(args[1]), []byte(list.String()), 0o600))
}
