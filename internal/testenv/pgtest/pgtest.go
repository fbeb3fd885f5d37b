// Package pgtest gives tests a real PostgreSQL server on loopback. It is started
// for the first test that asks, and stops when the test binary ends, however that is.
package pgtest

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/idemdata/idem/internal/testenv"
)

// Password is in every address, so that tests can look for it where it must not be.
const Password = "hush-4f9a"

const (
	user = "idem"
	// nobody runs the server for root, whom PostgreSQL refuses.
	nobody = 65534
)

// supervisor runs the server until its own input closes, which the end of the test binary does.
const supervisor = `dir=$1; shift
"$@" 2>"$dir/log" </dev/null & server=$!
read -r _
kill -QUIT $server; wait $server; rm -rf "$dir"`

var server struct {
	once    sync.Once
	address string
	err     error
	// lifeline must stay reachable, or the garbage collector would close it.
	lifeline io.Closer
}

// New returns the address of a schema of the test's own, as the first on the search path.
// Sessions start in a time zone and date style that few would expect.
func New(t testing.TB) string {
	t.Helper()
	bin := Programs(t)
	server.once.Do(func() { server.address, server.err = start(bin) })
	if server.err != nil {
		t.Fatalf("starting PostgreSQL: %v", server.err)
	}
	schema := "test_" + strings.ToLower(rand.Text()[:12])
	if err := execute(server.address, "CREATE SCHEMA "+schema); err != nil {
		t.Fatal(err)
	}
	return server.address + "&search_path=" + schema
}

// Programs returns the folder that holds postgres, initdb and psql.
func Programs(t testing.TB) string {
	t.Helper()
	// Debian keeps them off PATH. For root they come first, as other users cannot enter root's home.
	packaged, _ := filepath.Glob("/usr/lib/postgresql/*/bin/initdb")
	if len(packaged) > 0 && (os.Geteuid() == 0 || os.Getenv("IDEM_TOOLS") == "") {
		return filepath.Dir(slices.Max(packaged))
	}
	return filepath.Dir(testenv.Program(t, "initdb"))
}

func start(bin string) (address string, err error) {
	dir, err := os.MkdirTemp("", "idem-postgres-")
	if err != nil {
		return "", err
	}
	attributes := &syscall.SysProcAttr{Setpgid: true} // so that Ctrl-C leaves the supervisor to tidy up
	if os.Geteuid() == 0 {
		attributes.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
		if err := os.Chown(dir, nobody, nobody); err != nil {
			return "", err
		}
	}
	command := func(name string, args ...string) *exec.Cmd {
		cmd := exec.Command(name, args...)
		cmd.Dir, cmd.SysProcAttr, cmd.Env = dir, attributes, append(os.Environ(), "LC_ALL=C")
		return cmd
	}
	data, passwordFile := filepath.Join(dir, "data"), filepath.Join(dir, "password")
	if err := os.WriteFile(passwordFile, []byte(Password), 0o644); err != nil {
		return "", err
	}
	if output, err := command(filepath.Join(bin, "initdb"), "--pgdata", data, "--username", user, "--pwfile", passwordFile,
		"--auth", "password", "--encoding", "UTF8", "--no-sync").CombinedOutput(); err != nil {
		err = fmt.Errorf("initdb (root needs it in a folder that all users can enter): %w\n%s", err, output)
		return "", errors.Join(err, os.RemoveAll(dir))
	}
	port, err := freePort()
	if err != nil {
		return "", err
	}
	cmd := command("/bin/sh", "-c", supervisor, "sh", dir, filepath.Join(bin, "postgres"),
		"-D", data, "-p", port, "-h", "127.0.0.1", "-k", "", "-c", "fsync=off",
		"-c", "timezone=Pacific/Kiritimati", "-c", "datestyle=SQL,DMY", "-c", "default_transaction_isolation=serializable")
	if server.lifeline, err = cmd.StdinPipe(); err != nil {
		return "", err
	}
	if err := cmd.Start(); err != nil {
		return "", err
	}
	address = fmt.Sprintf("postgres://%s:%s@127.0.0.1:%s/postgres?sslmode=disable", user, Password, port)
	for deadline := time.Now().Add(time.Minute); time.Now().Before(deadline); time.Sleep(20 * time.Millisecond) {
		if err = execute(address, "SELECT 1"); err == nil {
			return address, nil
		}
	}
	log, _ := os.ReadFile(filepath.Join(dir, "log"))
	return "", fmt.Errorf("%w\n%s", err, log)
}

func freePort() (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	return strconv.Itoa(listener.Addr().(*net.TCPAddr).Port), listener.Close()
}

func execute(address, statement string) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Minute)
	defer cancel()
	conn, err := pgx.Connect(ctx, address)
	if err != nil {
		return err
	}
	_, err = conn.Exec(ctx, statement)
	return errors.Join(err, conn.Close(ctx))
}
