package cli

import (
	"context"
	"database/sql"
	"fmt"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/timetext"
	"github.com/quern-queue/quern/internal/usersql"
	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/worker"
)

// enqueued is the id of one job, or the count of many.
type enqueued struct {
	ID    *int64 `json:"id,omitempty"`
	Count *int   `json:"count,omitempty"`
}

func (e enqueued) String() string {
	if e.ID != nil {
		return fmt.Sprintln(*e.ID)
	}
	return fmt.Sprintln(*e.Count)
}

func (s *session) enqueueCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "enqueue KIND [PARAMS]",
		Short: "Enqueue a job and print its id, or many and print their count",
		Long: `Enqueue a job and print its id, or many, all or none, and print their count.

PARAMS is JSON, or - to read it from standard input. What the flags leave out comes from the kind's handler,
if this program or its config has one.`,
		Example: `  quern enqueue send_mail '{"to":"a@example.com"}' --delay 30m
  quern enqueue send_mail --from-file mails.jsonl
  quern enqueue remind --from-sql 'SELECT id, email FROM users WHERE trial = 1'`,
		Args: cobra.RangeArgs(1, 2),
	}
	readOptions := taskFlags(cmd)
	flags := cmd.Flags()
	raw := flags.Bool("raw", false, "take the params as they are, without checking that they are JSON")
	fromFile := flags.String("from-file", "", "enqueue a job for each line of this JSON Lines `file`, or of standard input for -")
	fromSQL := flags.String("from-sql", "", "enqueue a job for each row of this `SELECT`, with the row as a JSON object")
	cmd.MarkFlagsMutuallyExclusive("from-file", "from-sql")
	report := reports(cmd, enqueued.String)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := readOptions()
		if err != nil {
			return misuse{err}
		}
		if len(args) == 2 && (flags.Changed("from-file") || flags.Changed("from-sql")) {
			return misusef("each line or row is a job's params, so leave PARAMS out")
		}
		if strings.HasPrefix(args[0], "{") {
			return misusef("the first argument is the kind, and the params come second")
		}
		w, err := s.goWorker(worker.Config{})
		if err != nil {
			return err
		}
		task := s.kinds(w)(args[0]).New(nil, options...)
		if err := task.Validate(); err != nil {
			return misuse{err}
		}
		db, err := s.db()
		if err != nil {
			return err
		}

		var result enqueued
		switch p := producer.New(db, s.app.ProducerMiddleware...); {
		case flags.Changed("from-file"):
			result.Count, err = enqueueFile(cmd, p, task, *fromFile, *raw)
		case flags.Changed("from-sql"):
			result.Count, err = enqueueRows(cmd.Context(), p, task, db, *fromSQL)
		default:
			result.ID, err = enqueueOne(cmd, p, task, args[1:], *raw)
		}
		if err != nil {
			return err
		}
		return report(result)
	}
	return cmd
}

func enqueueOne(cmd *cobra.Command, p *producer.Producer, task quern.Task, params []string, raw bool) (_ *int64, err error) {
	if len(params) > 0 {
		if task.Params, err = readParams(cmd.InOrStdin(), params[0], raw); err != nil {
			return nil, err
		}
	}
	id, err := p.Enqueue(cmd.Context(), task)
	return &id, err
}

func enqueueFile(cmd *cobra.Command, p *producer.Producer, template quern.Task, path string, raw bool) (*int, error) {
	input, name := cmd.InOrStdin(), "standard input"
	if path != "-" {
		file, err := os.Open(path)
		if err != nil {
			return nil, err
		}
		defer file.Close()
		input, name = file, path
	}
	count, err := p.EnqueueSeq(cmd.Context(), withProgress(lines(input, name, raw, template)))
	return &count, err
}

func enqueueRows(ctx context.Context, p *producer.Producer, template quern.Task, db *sql.DB, text string) (*int, error) {
	var query usersql.Query
	statement, err := usersql.ParseSelect(text)
	if err == nil {
		query, err = statement.Bind(nil)
	}
	if err != nil {
		return nil, misusef("--from-sql: %w", err)
	}
	count, err := p.EnqueueSeq(ctx, withProgress(usersql.Tasks(ctx, db, query, template)))
	return &count, err
}

// taskFlags declares the flags that are options of a task, and returns the function that reads those given.
func taskFlags(cmd *cobra.Command) func() ([]quern.Option, error) {
	flags := cmd.Flags()
	var delay, timeout time.Duration
	queue := flags.String("queue", "", `the queue (default: the handler's, or "default")`)
	priority := flags.Uint32("priority", quern.DefaultPriority, "lower runs first")
	durationFlag(flags, &delay, "delay", "wait this long before running, as in 90s, 30m or 7d")
	at := flags.String("at", "", "run at this `time`: RFC 3339, or '2027-02-18 01:01:01' in the local zone")
	maxAttempts := flags.Int("max-attempts", 0, "fail the job after this many attempts (default: the handler's)")
	durationFlag(flags, &timeout, "timeout", "the time allowed for each attempt (default: the handler's)")
	cmd.MarkFlagsMutuallyExclusive("delay", "at")

	return func() (options []quern.Option, err error) {
		var when time.Time
		if flags.Changed("at") {
			if when, err = timetext.ParseTime(*at, time.Local); err != nil {
				return nil, fmt.Errorf("--at: %w", err)
			}
		}
		byFlag := map[string]quern.Option{
			"queue": quern.Queue(*queue), "priority": quern.Priority(*priority), "delay": quern.Delay(delay), "at": quern.At(when),
			"max-attempts": quern.MaxAttempts(*maxAttempts), "timeout": quern.Timeout(timeout),
		}
		flags.Visit(func(flag *pflag.Flag) {
			if option, ok := byFlag[flag.Name]; ok {
				options = append(options, option)
			}
		})
		return options, nil
	}
}
