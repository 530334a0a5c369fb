package cli_test

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"
	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/cli"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/worker"
)

// app is an application's binary with the commands mounted.
func app() {
	greet := quern.Define[string]("greet", quern.Queue("greetings"), quern.MaxAttempts(2))
	cli.Main(cli.App{
		Handlers: func(w *worker.Worker) {
			worker.Handle(w, greet, func(_ context.Context, job *worker.Job[string]) error {
				fmt.Println("hello,", job.Params)
				return nil
			})
			worker.Handle(w, quern.Define[int]("halve", quern.MaxAttempts(2)), func(ctx context.Context, job *worker.Job[int]) error {
				if job.Progress(ctx, 1, 4); job.Params%2 == 1 {
					return errors.Join(job.SaveCheckpoint(ctx, job.Attempts), fmt.Errorf("%d is \x1b[2Jodd\n\tat line 1", job.Params))
				}
				return job.SetResult(ctx, job.Params/2)
			}, worker.Backoff(0))
		},
		Commands: []*cobra.Command{{Use: "ping", RunE: func(cmd *cobra.Command, _ []string) error {
			db, err := cli.DB(cmd)
			if err != nil {
				return err
			}
			return db.PingContext(cmd.Context())
		}}},
	})
}

func TestMain(m *testing.M) {
	testscript.Main(testdb.WithServer(m), map[string]func(){"quern": func() { cli.Main(cli.App{}) }, "app": app})
}

type (
	dbKey struct{}
	// testingT is the way from a script's T to the test that runs it.
	testingT struct{ *testing.T }
)

func (t testingT) Run(name string, run func(testscript.T)) {
	t.T.Run(name, func(t *testing.T) { run(testingT{t}) })
}

func (testingT) Verbose() bool { return testing.Verbose() }

// Each script has an empty database in $QUERN_DSN. "sql" prints what a query selects, "await TEXT" waits until that
// is TEXT, and "exits N" runs a program that must exit with N.
func TestScripts(t *testing.T) {
	testscript.RunT(testingT{t}, testscript.Params{
		Dir: "testdata",
		Setup: func(env *testscript.Env) error {
			db := testdb.Empty(env.T().(testingT).T)
			env.Values[dbKey{}] = db
			env.Setenv("QUERN_DSN", db.DSN)
			env.Setenv("WRONG_PASSWORD", strings.Replace(db.User("ALL"), "p@ss", "hunter2", 1))
			env.Setenv("GORACE", "atexit_sleep_ms=0")
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			"sql": func(ts *testscript.TestScript, _ bool, args []string) {
				fmt.Fprintln(ts.Stdout(), ts.Value(dbKey{}).(*testdb.DB).Text(args[0]))
			},
			"await": func(ts *testscript.TestScript, _ bool, args []string) {
				ts.Value(dbKey{}).(*testdb.DB).Await(args[0], args[1])
			},
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				if err := ts.Exec(args[1], args[2:]...); fmt.Sprint(err) != "exit status "+args[0] {
					ts.Fatalf("want exit status %s, got %v", args[0], err)
				}
			},
		},
	})
}

func TestEveryCommandHasHelpWithAnExample(t *testing.T) {
	var visit func(words ...string)
	visited := 0
	visit = func(words ...string) {
		help, err := exec.Command("quern", append(words, "--help")...).Output()
		require.NoError(t, err)
		_, list, isGroup := strings.Cut(string(help), "Available Commands:\n")
		if visited++; !isGroup {
			require.Contains(t, string(help), "Examples:\n  quern "+strings.Join(words, " "))
		}
		list, _, _ = strings.Cut(list, "\n\n")
		for line := range strings.Lines(list) {
			if name := strings.Fields(line)[0]; name != "help" && name != "completion" {
				visit(append(slices.Clip(words), name)...)
			}
		}
	}
	visit()
	require.Greater(t, visited, 30)
}
