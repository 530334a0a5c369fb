package cli

import (
	"context"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/trouble"
)

func (s *session) statsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "stats",
		Short: "Show each queue's jobs, wait, throughput and workers",
		Long: `Show each queue's jobs by status, how long the next ones have waited, how many attempts completed and went wrong
in the last five minutes, and how many workers serve it. It points out jobs that no live worker will take.

Once the table has 100,000 rows, each count stops at 10,000 and is marked with +.`,
		Example: "  quern stats --watch",
		Args:    cobra.NoArgs,
	}
	watch := cmd.Flags().Bool("watch", false, "show it again every second, until stopped")
	exact := cmd.Flags().Bool("exact", false, "count every job, which takes about a second for some millions")
	report := reports(cmd, func(stats admin.Stats) string {
		if *watch && term.IsTerminal(int(os.Stdout.Fd())) {
			return "\x1b[H\x1b[2J" + time.Now().Format(time.TimeOnly) + "\n" + statsText(stats)
		}
		return statsText(stats)
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		db, err := s.db()
		if err != nil {
			return err
		}
		var uncapped []quern.Status
		if *exact {
			uncapped = quern.Statuses()
		}
		read := func(ctx context.Context) (admin.Stats, error) { return admin.New(db).Stats(ctx, uncapped...) }
		if *watch {
			return s.watchStats(cmd.Context(), read, report)
		}
		stats, err := read(cmd.Context())
		if err != nil {
			return err
		}
		return report(stats)
	}
	return cmd
}

func (s *session) watchStats(ctx context.Context, read func(context.Context) (admin.Stats, error), report func(admin.Stats) error) error {
	ctx, release := signal.NotifyContext(ctx, syscall.SIGTERM, os.Interrupt)
	defer release()
	for reporter := trouble.NewReporter(s.logger()); ; {
		var stats admin.Stats
		err := reporter.Persist(ctx, "read the stats", func(ctx context.Context) (err error) {
			stats, err = read(ctx)
			return err
		})
		if err == nil {
			err = report(stats)
		}
		if ctx.Err() != nil || err == nil && !trouble.Sleep(ctx, time.Second) {
			return nil
		} else if err != nil {
			return err
		}
	}
}

func statsText(stats admin.Stats) string {
	headings := []any{"QUEUE"}
	for _, status := range quern.Statuses() {
		headings = append(headings, strings.ToUpper(string(status)))
	}
	t := newTable(append(headings, "WAIT", "DONE/5m", "ERRORS/5m", "WORKERS", "PAUSED")...)
	anyCapped := false
	for _, q := range stats.Queues {
		cells := []any{q.Name}
		for _, status := range quern.Statuses() {
			if jobs, capped := q.Count(status); capped {
				cells, anyCapped = append(cells, figure(fmt.Sprint(jobs, "+"))), true
			} else {
				cells = append(cells, jobs)
			}
		}
		wait := figure("-")
		if q.WaitSeconds > 0 {
			wait = figure(secondsCell(q.WaitSeconds))
		}
		t.add(append(cells, wait, q.Recent.Completed, q.Recent.Errors, int64(q.Workers), yesNo(q.Paused))...)
	}
	text := t.String()
	if anyCapped {
		text += "\n+ marks a count that was capped; --exact counts fully.\n"
	}
	for i, unserved := range stats.Unserved {
		if i == 0 {
			text += "\n"
		}
		text += "Unserved: " + printable(unserved.String()) + "\n"
	}
	return text
}
