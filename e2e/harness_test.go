// Package e2e_test runs Quern's binaries as real processes, against real servers.
package e2e_test

import (
	"encoding/json"
	"fmt"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern/e2e/ledger"
	"github.com/quern-queue/quern/internal/child"
	"github.com/quern-queue/quern/internal/testdb"
)

// bin holds quern, the examples, and app.
var bin string

func TestMain(m *testing.M) {
	var err error
	if bin, err = os.MkdirTemp("", "quern-bin-"); err != nil {
		log.Fatal(err)
	}
	status := 1
	if err := build(bin+"/", "./app", "github.com/quern-queue/quern/cmd/quern", "github.com/quern-queue/quern/examples/..."); err != nil {
		log.Print(err)
	} else {
		status = testdb.WithServer(m).Run()
	}
	_ = os.RemoveAll(bin)
	os.Exit(status)
}

func build(output string, args ...string) error {
	if printed, err := exec.Command("go", append([]string{"build", "-o", output}, args...)...).CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w: %s", err, printed)
	}
	return nil
}

// buildChanged builds app from Quern's source as change rewrites it, without touching the files, and returns its path.
func buildChanged(t *testing.T, change func(source string) string) string {
	t.Helper()
	dir, replaced := t.TempDir(), map[string]string{}
	listed, err := exec.Command("go", "list", "-deps", "-f", `{{if .Module}}{{if eq .Module.Path "github.com/quern-queue/quern"}}`+
		`{{range .GoFiles}}{{$.Dir}}/{{.}}{{"\n"}}{{end}}{{end}}{{end}}`, "./app").Output()
	require.NoError(t, err)
	for path := range strings.Lines(string(listed)) {
		path = strings.TrimSpace(path)
		content, err := os.ReadFile(path)
		require.NoError(t, err)
		if changed := change(string(content)); changed != string(content) {
			replaced[path] = filepath.Join(dir, fmt.Sprint(len(replaced), ".go"))
			require.NoError(t, os.WriteFile(replaced[path], []byte(changed), 0o600))
		}
	}
	require.NotEmpty(t, replaced, "the change no longer applies")
	overlay, err := json.Marshal(map[string]map[string]string{"Replace": replaced})
	require.NoError(t, err)
	require.NoError(t, os.WriteFile(dir+"/overlay.json", overlay, 0o600))
	require.NoError(t, build(dir+"/app", "-overlay="+dir+"/overlay.json", "./app"))
	return dir + "/app"
}

// site is a database, with a directory in which processes run and keep their ledgers.
type site struct {
	*testdb.DB
	t   *testing.T
	dir string
	dsn string // what processes get as QUERN_DSN
	env []string
}

func newSite(t *testing.T, db *testdb.DB) *site {
	t.Helper()
	db.Do("CREATE TABLE effects (id SERIAL PRIMARY KEY, token BIGINT NOT NULL)")
	return &site{DB: db, t: t, dir: t.TempDir(), dsn: db.DSN}
}

func (s *site) write(name, content string) {
	s.t.Helper()
	require.NoError(s.t, os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o600))
}

func (s *site) command(program string, args ...string) *exec.Cmd {
	if _, err := os.Stat(filepath.Join(bin, program)); err == nil {
		program = filepath.Join(bin, program)
	}
	cmd := exec.Command(program, args...)
	cmd.Dir = s.dir
	cmd.Env = append(append(os.Environ(), "QUERN_DSN="+s.dsn, "LEDGER="+s.dir, "PATH="+bin+":"+os.Getenv("PATH")), s.env...)
	return cmd
}

// run runs a program that must succeed, and returns its standard output.
func (s *site) run(program string, args ...string) string {
	s.t.Helper()
	var stderr testdb.Log
	cmd := s.command(program, args...)
	cmd.Stderr = &stderr
	output, err := cmd.Output()
	require.NoError(s.t, err, "%s %v: %s%s", program, args, output, &stderr)
	return string(output)
}

// process is a program that the end of its test kills.
type process struct {
	*child.Process
	t   *testing.T
	log *testdb.Log
}

func (s *site) start(program string, args ...string) *process {
	s.t.Helper()
	p := &process{t: s.t, log: new(testdb.Log)}
	cmd := s.command(program, args...)
	cmd.Stdout, cmd.Stderr = p.log, p.log
	var err error
	p.Process, err = child.Start(cmd)
	require.NoError(s.t, err)
	s.t.Cleanup(func() {
		p.kill()
		if s.t.Failed() {
			text := p.log.String()
			s.t.Logf("%s %v (pid %d) ended with:\n%s", program, args, p.Pid, text[max(0, len(text)-1500):])
		}
	})
	return p
}

// shortLease is short enough to wait for, and long enough for a busy test machine to renew.
const shortLease = "--lease=4s"

func (s *site) worker(flags ...string) *process {
	s.t.Helper()
	return s.start("app", append([]string{"work"}, flags...)...)
}

func (p *process) kill() {
	_ = p.Kill() // it may have ended already
	<-p.Exited()
}

func (p *process) send(signal syscall.Signal) {
	p.t.Helper()
	require.NoError(p.t, p.Signal(signal))
}

// succeeds waits for the process to exit with 0.
func (p *process) succeeds() {
	p.t.Helper()
	testdb.Receive(p.t, p.Exited())
	require.NoError(p.t, p.Wait())
}

func (p *process) running() bool {
	select {
	case <-p.Exited():
		return false
	default:
		return true
	}
}

// runs returns how often each token's handler has started.
func (s *site) runs() map[int64]int {
	s.t.Helper()
	entries, err := ledger.Read(s.dir)
	require.NoError(s.t, err)
	runs := map[int64]int{}
	for _, entry := range entries {
		if entry.Event == ledger.Ran {
			runs[entry.Token]++
		}
	}
	return runs
}

func (s *site) awaitRuns(token int64, n int) {
	s.t.Helper()
	testdb.Eventually(s.t, fmt.Sprintf("run %d of job %d", n, token), func() bool { return s.runs()[token] >= n })
}

// requireEachRanOnce checks the tokens from 1 to n.
func (s *site) requireEachRanOnce(n int) {
	s.t.Helper()
	runs := s.runs()
	require.Len(s.t, runs, n)
	for token := range int64(n) {
		if runs[token+1] != 1 {
			require.FailNow(s.t, "not once", "job %d ran %d times", token+1, runs[token+1])
		}
	}
}

// fill adds jobs with the tokens from 1 to n. kind and the values of more are SQL, and may use n.
func (s *site) fill(n int, kind, more string) {
	s.t.Helper()
	if more != "" {
		more = ", " + more
	}
	s.Fill(n, "kind, params", fmt.Sprintf("%s, JSON_OBJECT('token', n%s)", kind, more))
}

// held makes a job wait until open is called.
const held = "'wait_for', 'open'"

func (s *site) open() { s.write("open", "") }
