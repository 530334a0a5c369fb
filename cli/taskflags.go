package cli

import (
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/timetext"
)

// taskFlags declares the flags that are options of a task, and returns the function that reads those given.
func taskFlags(cmd *cobra.Command) func() ([]quern.Option, error) {
	flags := cmd.Flags()
	var delay, timeout, uniqueFor, debounce, every time.Duration
	queue := flags.String("queue", "", `the queue (default: the handler's, or "default")`)
	priority := flags.Uint32("priority", quern.DefaultPriority, "lower runs first")
	durationFlag(flags, &delay, "delay", "wait this long before running, as in 90s, 30m or 7d")
	at := flags.String("at", "", "run at this `time`: RFC 3339, or '2027-02-18 01:01:01' in the local zone")
	maxAttempts := flags.Int("max-attempts", 0, "fail the job after this many attempts (default: the handler's)")
	durationFlag(flags, &timeout, "timeout", "the time allowed for each attempt (default: the handler's)")
	cmd.MarkFlagsMutuallyExclusive("delay", "at")

	uniqueKey := flags.String("unique-key", "", "add nothing, and print the other's id, while a job of this kind and `key` is unfinished")
	durationFlag(flags, &uniqueFor, "unique-for", "keep the unique key taken for this long, even after completion")
	durationFlag(flags, &debounce, "debounce", "run once no job with the unique key has come for this long, with the last params")
	orderKey := flags.String("order-key", "", "run the jobs with this `key` one at a time, in order")
	limitKey := flags.String("limit-key", "", "apply --key-concurrency and --key-rate to the jobs with this `key`")
	concurrency := flags.Int("key-concurrency", 0, "run at most this many jobs of the limit key at once")
	flags.Func("key-rate", "start the jobs of the limit key at most at this `rate`, as in 10/s", func(text string) (err error) {
		every, err = timetext.ParseRate(text)
		return err
	})
	keyField := flags.String("key-field", "", "append this `field` of each job's params to its keys")
	after := flags.StringArray("after", nil, "wait until the jobs with these `ids` have completed")

	return func() (options []quern.Option, err error) {
		var when time.Time
		if flags.Changed("at") {
			if when, err = timetext.ParseTime(*at, time.Local); err != nil {
				return nil, fmt.Errorf("--at: %w", err)
			}
		}
		parents, err := parseIDs(*after)
		if err != nil {
			return nil, fmt.Errorf("--after: %w", err)
		}
		byFlag := map[string]quern.Option{
			"queue": quern.Queue(*queue), "priority": quern.Priority(*priority), "delay": quern.Delay(delay), "at": quern.At(when),
			"max-attempts": quern.MaxAttempts(*maxAttempts), "timeout": quern.Timeout(timeout),
			"unique-key": quern.UniqueKey(*uniqueKey), "unique-for": quern.UniqueFor(uniqueFor), "debounce": quern.Debounce(debounce),
			"order-key": quern.OrderKey(*orderKey), "key-field": quern.KeyField(*keyField), "after": quern.After(parents...),
			// Each of these three leaves the other two as the handler has them.
			"limit-key":       func(t *quern.Task) { quern.LimitKey(*limitKey, t.Limits)(t) },
			"key-concurrency": func(t *quern.Task) { t.Limits.Concurrency = *concurrency },
			"key-rate":        func(t *quern.Task) { t.Limits.Every = every },
		}
		flags.Visit(func(flag *pflag.Flag) {
			if option, ok := byFlag[flag.Name]; ok {
				options = append(options, option)
			}
		})
		return options, nil
	}
}
