package cli

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/excerpt"
	"github.com/quern-queue/quern/internal/timetext"
	"github.com/quern-queue/quern/scheduler"
	"github.com/quern-queue/quern/worker"
)

func (s *session) scheduleCommand() *cobra.Command {
	cmd := group("schedule", "Run, inspect and control cron schedules")
	cmd.AddCommand(s.scheduleRunCommand(), s.scheduleListCommand(), s.scheduleTriggerCommand(), previewCommand(),
		s.scheduleSwitchCommand("pause", "Drop a schedule's ticks until it is resumed", (*scheduler.Scheduler).Pause),
		s.scheduleSwitchCommand("resume", "Let a paused schedule go on with its next tick", (*scheduler.Scheduler).Resume))
	return cmd
}

func (s *session) hasSchedules() bool { return len(s.app.Schedules)+len(s.file.Schedules) > 0 }

// scheduler returns one with the schedules of the application and of the config. Their kinds' defaults come from w.
func (s *session) scheduler(w *worker.Worker, lease time.Duration) (*scheduler.Scheduler, error) {
	database, err := s.database()
	if err != nil {
		return nil, err
	}
	schedules := slices.Clone(s.app.Schedules)
	for _, schedule := range s.file.Schedules {
		schedules = append(schedules, schedule.With(s.kinds(w)))
	}
	return scheduler.New(scheduler.Config{MySQL: database, Middleware: s.app.ProducerMiddleware, Logger: s.logger(), Lease: lease}, schedules...)
}

// withScheduler makes a command's RunE.
func (s *session) withScheduler(run func(ctx context.Context, sch *scheduler.Scheduler, args []string) error) func(*cobra.Command, []string) error {
	return func(cmd *cobra.Command, args []string) error {
		w, err := s.goWorker(worker.Config{})
		if err != nil {
			return err
		}
		sch, err := s.scheduler(w, s.file.Worker.Lease)
		if err != nil {
			return err
		}
		defer sch.Close()
		return run(cmd.Context(), sch, args)
	}
}

func (s *session) scheduleRunCommand() *cobra.Command {
	return &cobra.Command{
		Use:     "run",
		Short:   "Run the schedules, and no jobs, until stopped",
		Long:    `Run the schedules, and no jobs, until stopped. "quern work" runs them too. However many processes do, each tick enqueues once.`,
		Example: "  quern schedule run --config /etc/quern/config.yaml",
		Args:    cobra.NoArgs,
		RunE: s.withScheduler(func(ctx context.Context, sch *scheduler.Scheduler, _ []string) error {
			if !s.hasSchedules() {
				return errors.New("there are no schedules: add some to config.yaml, or name the file with --config")
			}
			ctx, release := untilSignal(ctx, s.logger(), func() {})
			defer release()
			return sch.Run(ctx)
		}),
	}
}

type scheduleList struct {
	Schedules []admin.Schedule `json:"schedules"`
}

func (s *session) scheduleListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "list",
		Short:   "Show each schedule's last run, next run and last error",
		Example: "  quern schedule list --json",
		Args:    cobra.NoArgs,
	}
	report := reports(cmd, func(list scheduleList) string {
		t := newTable("NAME", "CRON", "TIMEZONE", "STATE", "LAST RUN", "NEXT RUN", "LAST ERROR")
		for _, s := range list.Schedules {
			state := "active"
			if s.Paused {
				state = "paused"
			} else if !s.Running {
				state = "not running"
			}
			t.add(s.Name, s.Cron, s.Timezone, state, timeCell(s.LastRun), timeCell(s.NextRun), excerpt.Of(s.LastError, 200))
		}
		return t.String()
	})
	cmd.RunE = s.withScheduler(func(ctx context.Context, sch *scheduler.Scheduler, _ []string) error {
		states, err := sch.List(ctx)
		if err != nil {
			return err
		}
		return report(scheduleList{states})
	})
	return cmd
}

type triggered struct {
	Count   int               `json:"count"`
	BatchID int64             `json:"batch_id,omitempty"`
	DryRun  bool              `json:"dry_run,omitempty"`
	Sample  []json.RawMessage `json:"sample,omitempty"`
}

func (t triggered) String() string {
	if !t.DryRun {
		return fmt.Sprintln(t.Count)
	}
	text := fmt.Sprintf("%d jobs would be enqueued\n", t.Count)
	for _, params := range t.Sample {
		text += fmt.Sprintf("  %.500s\n", printable(string(params)))
	}
	return text
}

func (s *session) scheduleTriggerCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "trigger NAME",
		Short:   "Enqueue a schedule's jobs now, and print how many",
		Long:    "Enqueue a schedule's jobs now, and print how many. Its next tick comes as it would have.",
		Example: "  quern schedule trigger class-end --dry-run",
		Args:    cobra.ExactArgs(1),
	}
	dryRun := cmd.Flags().Bool("dry-run", false, "enqueue nothing; show the count and the first jobs' params")
	report := reports(cmd, triggered.String)
	cmd.RunE = s.withScheduler(func(ctx context.Context, sch *scheduler.Scheduler, args []string) error {
		if !*dryRun {
			batch, err := sch.Trigger(ctx, args[0])
			if err != nil {
				return err
			}
			return report(triggered{Count: batch.Jobs, BatchID: batch.ID})
		}
		count, sample, err := sch.DryRun(ctx, args[0])
		if err != nil {
			return err
		}
		result := triggered{Count: count, DryRun: true}
		for _, task := range sample {
			if !json.Valid(task.Params) {
				task.Params, _ = json.Marshal(string(task.Params)) // a string always encodes
			}
			result.Sample = append(result.Sample, json.RawMessage(task.Params))
		}
		return report(result)
	})
	return cmd
}

type switched struct {
	Name   string `json:"name"`
	Paused bool   `json:"paused"`
}

func (s *session) scheduleSwitchCommand(verb, short string, apply func(*scheduler.Scheduler, context.Context, string) error) *cobra.Command {
	cmd := &cobra.Command{Use: verb + " NAME", Short: short, Example: "  quern schedule " + verb + " class-end", Args: cobra.ExactArgs(1)}
	report := reports(cmd, func(s switched) string { return fmt.Sprintf("%s is %sd.\n", printable(s.Name), verb) })
	cmd.RunE = s.withScheduler(func(ctx context.Context, sch *scheduler.Scheduler, args []string) error {
		if err := apply(sch, ctx, args[0]); err != nil {
			return err
		}
		return report(switched{args[0], verb == "pause"})
	})
	return cmd
}

type preview struct {
	Times []time.Time `json:"times"`
}

func previewCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "preview CRON",
		Short:   "Print the next times of a cron expression; needs no database",
		Example: "  quern schedule preview '30 2 * * *' --timezone America/New_York --from 2027-03-12 --count 4",
		Args:    cobra.ExactArgs(1),
	}
	timezone := cmd.Flags().String("timezone", "", "the schedule's `zone`, as in Asia/Shanghai")
	fromText := cmd.Flags().String("from", "", "start after this `time`: RFC 3339, or '2027-02-18 01:01:01' in the schedule's zone (default: now)")
	count := cmd.Flags().Int("count", 5, "how many times to print")
	report := reports(cmd, func(p preview) string {
		var out strings.Builder
		for _, t := range p.Times {
			out.WriteString(t.Format(time.RFC3339) + "\n")
		}
		return out.String()
	})
	cmd.RunE = func(_ *cobra.Command, args []string) (err error) {
		const most = 1_000_000
		if *count < 1 || *count > most {
			return misusef("--count is %d: it must be from 1 to %d", *count, most)
		}
		from, zone := time.Now(), time.Local
		if named, err := time.LoadLocation(*timezone); err == nil && *timezone != "" { // Preview reports a bad one
			zone = named
		}
		if *fromText != "" {
			if from, err = timetext.ParseTime(*fromText, zone); err != nil {
				return misusef("--from: %w", err)
			}
		}
		ticks, err := scheduler.Preview(args[0], *timezone, from)
		if err != nil {
			return misuse{err}
		}
		var result preview
		for tick := range ticks {
			if result.Times = append(result.Times, tick); len(result.Times) == *count {
				break
			}
		}
		return report(result)
	}
	return cmd
}
