// Package cli is the quern command line. An application mounts it in its own binary, beside its Go handlers:
//
//	func main() {
//		cli.Main(cli.App{Handlers: func(w *worker.Worker) {
//			worker.Handle(w, SendMail, sendMail)
//		}})
//	}
package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/scheduler"
	"github.com/quern-queue/quern/worker"
)

// App is what an application adds to the commands. The zero value is the plain quern.
type App struct {
	// Handlers registers the application's handlers. The commands enqueue and schedule call it too, on a worker that
	// never runs, to learn each kind's queue and other defaults.
	Handlers func(w *worker.Worker)
	// Schedules run beside those of the config file.
	Schedules []scheduler.Schedule
	// WorkerMiddleware wraps every handler.
	WorkerMiddleware []worker.Middleware
	// ProducerMiddleware wraps what the commands enqueue.
	ProducerMiddleware []producer.Middleware
	// Commands are added beside the built-in ones. They can call [DB].
	Commands []*cobra.Command
	// Extend, if it is not nil, may change any command before the command line is read.
	Extend func(root *cobra.Command)
}

// Main runs the command that os.Args names, and exits with 0 on success, 1 on failure and 2 on misuse.
func Main(app App) {
	os.Exit(run(app, os.Args))
}

func run(app App, args []string) int {
	s := &session{app: app}
	defer s.close()
	root := s.rootCommand(filepath.Base(args[0]))
	root.SetArgs(args[1:])

	cmd, err := root.ExecuteContextC(context.WithValue(context.Background(), sessionKey{}, s))
	switch {
	case err == nil:
		return 0
	case !s.parsed || errors.As(err, new(misuse)):
		fmt.Fprintf(os.Stderr, "%s: %s (see \"%s --help\")\n", root.Name(), oneLine(err.Error()), cmd.CommandPath())
		return 2
	default:
		fmt.Fprintf(os.Stderr, "%s: %s\n", root.Name(), oneLine(err.Error()))
		return 1
	}
}

func (s *session) rootCommand(name string) *cobra.Command {
	cobra.EnableTraverseRunHooks = true // an application's own hooks must not replace the one below
	root := &cobra.Command{
		Use:           name,
		Short:         "A job queue that lives in your MySQL database",
		Long:          "A job queue that lives in your MySQL database.\n\nSettings come from flags, then QUERN_* variables, then the config file.",
		SilenceErrors: true,
		SilenceUsage:  true,
		PersistentPreRunE: func(cmd *cobra.Command, _ []string) error {
			if err := errors.Join(cmd.ValidateRequiredFlags(), cmd.ValidateFlagGroups(), applyVariables(cmd.Flags())); err != nil {
				return err
			}
			s.parsed = true
			return nil
		},
	}
	root.SetFlagErrorFunc(func(_ *cobra.Command, err error) error {
		if before, _, found := strings.Cut(err.Error(), "strconv.Parse"); found && !strings.Contains(err.Error(), "ParseBool") {
			return errors.New(before + "it must be a plain whole number, within range")
		}
		return err
	})
	flags := root.PersistentFlags()
	flags.String("dsn", "", "the database, as user:password@tcp(host:3306)/name or a mysql:// URL [$QUERN_DSN]")
	s.dsnFlag = flags.Lookup("dsn")
	flags.StringVar(&s.configPath, "config", "", "the config `file` (default ./config.yaml, if there is one)")
	flags.TextVar(&s.logLevel, "log-level", s.logLevel, "the lowest `level` to log: debug, info, warn or error")
	flags.BoolVar(&s.logJSON, "log-json", false, "log JSON lines instead of text")
	settableByVariable(flags, "config", "log-level", "log-json")

	root.AddCommand(s.migrateCommand(), s.enqueueCommand(), s.workCommand(), s.scheduleCommand(), s.statsCommand(),
		s.jobsCommand(), s.queuesCommand(), s.workersCommand(), s.batchesCommand(), s.pruneCommand(), s.doctorCommand(), versionCommand())
	root.AddCommand(s.app.Commands...)
	if s.app.Extend != nil {
		s.app.Extend(root)
	}
	return root
}

// group returns a command that only holds others. Cobra would answer a mistyped one with help and exit 0.
func group(name, short string) *cobra.Command {
	return &cobra.Command{
		Use: name, Short: short, Args: cobra.NoArgs,
		RunE: func(*cobra.Command, []string) error { return misusef("%s needs a subcommand", name) },
	}
}

// misuse is an error in how a command was called.
type misuse struct{ error }

// Misuse marks an error as one in how a command was called, for which the program exits with 2.
func Misuse(err error) error { return misuse{err} }

func misusef(format string, args ...any) error { return misuse{fmt.Errorf(format, args...)} }
