package cli

import (
	"github.com/spf13/cobra"

	"github.com/quern-queue/quern/admin"
)

func (s *session) statsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "stats",
		Short:   "Count each queue's jobs by status",
		Example: "  quern stats --json",
		Args:    cobra.NoArgs,
	}
	report := reports(cmd, func(stats admin.Stats) string {
		t := newTable("QUEUE", "PENDING", "DELAYED", "BLOCKED", "PROCESSING", "COMPLETED", "CANCELLED", "FAILED", "BURIED", "PAUSED")
		for _, q := range stats.Queues {
			t.add(q.Name, q.Pending, q.Delayed, q.Blocked, q.Processing, q.Completed, q.Cancelled, q.Failed, q.Buried, yesNo(q.Paused))
		}
		return t.String()
	})
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		db, err := s.db()
		if err != nil {
			return err
		}
		stats, err := admin.New(db).Stats(cmd.Context())
		if err != nil {
			return err
		}
		return report(stats)
	}
	return cmd
}
