package cli

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/timetext"
)

type queueList struct {
	Queues []admin.Queue `json:"queues"`
}

func (list queueList) String() string {
	t := newTable("QUEUE", "PAUSED", "CONCURRENCY", "RATE", "KEEP", "KEEP FAILED")
	for _, q := range list.Queues {
		paused, keepFailed := yesNo(q.Paused), "forever"
		if !q.ResumeAt.IsZero() {
			paused = "until " + localTime(q.ResumeAt)
		}
		if q.KeepFailedSeconds != nil {
			keepFailed = secondsCell(float64(*q.KeepFailedSeconds))
		}
		t.add(q.Name, paused, limitCell(q.Concurrency), cmp.Or(q.Rate, "-"), secondsCell(float64(q.KeepSeconds)), keepFailed)
	}
	return t.String()
}

func (s *session) queuesCommand() *cobra.Command {
	cmd := group("queues", "List, pause and resume queues, and set their retention and limits")
	list := adminCommand(s, &cobra.Command{
		Use: "list", Short: "Show each queue's pause, limits and retention", Example: "  quern queues list --json", Args: cobra.NoArgs,
	}, queueList.String, func(ctx context.Context, a *admin.Admin, _ []string) (queueList, error) {
		queues, err := a.Queues(ctx)
		return queueList{queues}, err
	})

	var pauseFor time.Duration
	pause := &cobra.Command{
		Use: "pause QUEUE", Short: "Keep every worker from taking a queue's jobs; running ones finish", Example: "  quern queues pause mail --for 10m",
	}
	durationFlag(pause.Flags(), &pauseFor, "for", "resume after this long (default: on \"queues resume\")")
	s.queueCommand(pause, func(ctx context.Context, a *admin.Admin, name string) (admin.Queue, error) {
		if pause.Flags().Changed("for") && pauseFor == 0 {
			return admin.Queue{}, misusef("--for must be above 0")
		}
		return a.PauseQueue(ctx, name, pauseFor)
	})

	resume := s.queueCommand(&cobra.Command{Use: "resume QUEUE", Short: "End a queue's pause", Example: "  quern queues resume mail"},
		func(ctx context.Context, a *admin.Admin, name string) (admin.Queue, error) {
			return a.ResumeQueue(ctx, name)
		})
	cmd.AddCommand(list, pause, resume, s.queuesSetCommand())
	return cmd
}

// queueCommand makes cmd change one queue and show it. A mistyped name would change nothing that matters, so it warns.
func (s *session) queueCommand(cmd *cobra.Command, change func(context.Context, *admin.Admin, string) (admin.Queue, error)) *cobra.Command {
	cmd.Args = cobra.ExactArgs(1)
	return adminCommand(s, cmd, func(q admin.Queue) string { return queueList{[]admin.Queue{q}}.String() },
		func(ctx context.Context, a *admin.Admin, args []string) (admin.Queue, error) {
			known, err := a.Queues(ctx)
			if err != nil {
				return admin.Queue{}, err
			}
			queue, err := change(ctx, a, args[0])
			if err == nil && !slices.ContainsFunc(known, func(q admin.Queue) bool { return q.Name == queue.Name }) {
				s.logger().Warn("no job or worker has this queue yet; names are case-sensitive", "queue", queue.Name)
			}
			return queue, asMisuse(err)
		})
}

func (s *session) queuesSetCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "set QUEUE",
		Short:   "Set a queue's retention, and its limits across all workers",
		Example: "  quern queues set mail --concurrency 5 --rate 100/s\n  quern queues set mail --keep 1d --keep-failed 30d",
	}
	var change admin.QueueChange
	flags := cmd.Flags()
	retention := func(target **time.Duration, byDefault string) func(string) error {
		return func(text string) (err error) {
			if *target = new(admin.Default); !strings.EqualFold(text, "default") && !strings.EqualFold(text, byDefault) {
				**target, err = timetext.ParseDuration(text)
			}
			return err
		}
	}
	flags.Func("keep", "prune completed and cancelled jobs after this `duration`; default is 7d", retention(&change.Keep, "default"))
	flags.Func("keep-failed", "prune failed and buried jobs after this `duration`; default is forever", retention(&change.KeepFailed, "forever"))
	concurrency := flags.Int("concurrency", 0, "run at most this many of its jobs at once; 0 is no limit")
	flags.Func("rate", "start its jobs at most at this `rate`, as in 100/s or 5/m; none is no limit", func(text string) (err error) {
		change.Every = new(time.Duration)
		*change.Every, err = timetext.ParseRate(text)
		return err
	})
	return s.queueCommand(cmd, func(ctx context.Context, a *admin.Admin, name string) (admin.Queue, error) {
		if flags.Changed("concurrency") {
			change.Concurrency = concurrency
		}
		return a.SetQueue(ctx, name, change)
	})
}

func (s *session) pruneCommand() *cobra.Command {
	return adminCommand(s, &cobra.Command{
		Use:     "prune",
		Short:   "Delete the finished jobs that are past their queue's retention",
		Long:    `Delete the finished jobs that are past their queue's retention, which "queues set" sets. Workers do this by themselves.`,
		Example: "  quern prune",
		Args:    cobra.NoArgs,
	}, counted.String, func(ctx context.Context, a *admin.Admin, _ []string) (counted, error) {
		return tally("pruned", func(progress func(int64)) (int64, error) { return a.Prune(ctx, progress) })
	})
}
