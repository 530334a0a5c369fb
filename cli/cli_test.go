package cli_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"
	"github.com/spf13/cobra"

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

// Each script has an empty database in $QUERN_DSN. "sql" prints what a query selects, and "exits N" runs a program
// that must exit with N.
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
			"exits": func(ts *testscript.TestScript, _ bool, args []string) {
				if err := ts.Exec(args[1], args[2:]...); fmt.Sprint(err) != "exit status "+args[0] {
					ts.Fatalf("want exit status %s, got %v", args[0], err)
				}
			},
		},
	})
}
