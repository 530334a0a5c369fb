package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
	"unicode/utf8"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/config"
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
		Short: "Enqueue a job and print its id",
		Long: `Enqueue a job and print its id.

PARAMS is JSON, or - to read it from standard input. What the flags leave out comes from the kind's handler,
if this program has one.`,
		Example: `  quern enqueue send_mail '{"to":"a@example.com"}' --delay 30m`,
		Args:    cobra.RangeArgs(1, 2),
	}
	readOptions := taskFlags(cmd)
	raw := cmd.Flags().Bool("raw", false, "take the params as they are, without checking that they are JSON")
	report := reports(cmd, enqueued.String)

	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		options, err := readOptions()
		if err != nil {
			return misuse{err}
		}
		w, err := s.worker(worker.Config{})
		if err != nil {
			return err
		}
		kind := w.Kind(args[0])
		if err := kind.New(nil, options...).Validate(); err != nil {
			return misuse{err}
		}
		db, err := s.db()
		if err != nil {
			return err
		}
		p := producer.New(db, s.app.ProducerMiddleware...)

		params, err := readParams(cmd.InOrStdin(), args[1:], *raw)
		if err != nil {
			return err
		}
		id, err := p.Enqueue(cmd.Context(), kind.New(params, options...))
		if err != nil {
			return err
		}
		return report(enqueued{ID: &id})
	}
	return cmd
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
			if when, err = config.ParseTime(*at, time.Local); err != nil {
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

var errTooLarge = errors.New("params are over the limit of 4 MiB: store the data elsewhere and enqueue a reference to it")

func readParams(stdin io.Reader, args []string, raw bool) (params quern.Raw, err error) {
	if len(args) == 0 {
		return nil, nil
	}
	if params = quern.Raw(args[0]); args[0] == "-" {
		const slack = 16 // for a byte order mark and a final line break
		if params, err = io.ReadAll(io.LimitReader(stdin, quern.MaxParamsBytes+slack)); err != nil {
			return nil, err
		}
		if len(params) == quern.MaxParamsBytes+slack {
			return nil, errTooLarge
		}
		if !raw {
			params = bytes.TrimSpace(bytes.TrimPrefix(params, []byte("\uFEFF")))
		}
	}
	if raw {
		return params, nil
	}
	return params, checkJSON(params)
}

func checkJSON(params []byte) error {
	if !utf8.Valid(params) {
		return errors.New("params are not UTF-8: convert them, or pass --raw to enqueue the bytes as they are")
	}
	if json.Valid(params) {
		return nil
	}
	err := json.Unmarshal(params, new(json.RawMessage))
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		err = fmt.Errorf("%w at byte %d", err, syntax.Offset)
	}
	return fmt.Errorf("params are not JSON (%w): correct them, or pass --raw to enqueue them as they are", err)
}
