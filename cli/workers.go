package cli

import (
	"context"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/quern-queue/quern/admin"
)

type workerList struct {
	Workers []admin.Worker `json:"workers"`
}

func (list workerList) String() string {
	t := newTable("HOST", "PID", "VERSION", "STATE", "BUSY", "STARTED", "LAST HEARTBEAT", "QUEUES")
	for _, w := range list.Workers {
		queues := strings.Join(w.Queues, ",")
		if len(w.Kinds) == 0 {
			queues = strings.TrimSpace("(beanstalkd) " + queues)
		}
		t.add(w.Host, int64(w.PID), w.Version, w.State, figure(fmt.Sprintf("%d/%d", w.Busy, w.Slots)),
			localTime(w.StartedAt), localTime(w.HeartbeatAt), queues)
	}
	return t.String()
}

func (s *session) workersCommand() *cobra.Command {
	list := adminCommand(s, &cobra.Command{
		Use: "list", Short: "Show each worker's queues, busy slots and last heartbeat", Example: "  quern workers list --json", Args: cobra.NoArgs,
	}, workerList.String, func(ctx context.Context, a *admin.Admin, _ []string) (workerList, error) {
		workers, err := a.Workers(ctx)
		return workerList{workers}, err
	})

	restart := &cobra.Command{
		Use:   "restart",
		Short: "Have workers finish their running jobs and exit, for their supervisor to start the new code",
		Long: `Have workers finish their running jobs, however long that takes, and exit with 0, for their supervisor to start the
new code. They stop claiming within about a second. The command does not wait for them.`,
		Example: "  quern workers restart --queue mail",
		Args:    cobra.NoArgs,
	}
	queue := restart.Flags().String("queue", "", "only the workers that serve this `queue`")
	adminCommand(s, restart, func(list workerList) string {
		return plural(int64(len(list.Workers)), "worker") + " asked to restart.\n"
	},
		func(ctx context.Context, a *admin.Admin, _ []string) (workerList, error) {
			if restart.Flags().Changed("queue") && *queue == "" {
				return workerList{}, misusef("--queue is empty")
			}
			workers, err := a.RestartWorkers(ctx, *queue)
			if err == nil && len(workers) == 0 {
				s.logger().Warn("no worker is running, or none serves that queue")
			}
			return workerList{workers}, err
		})

	cmd := group("workers", "List and restart workers")
	cmd.AddCommand(list, restart)
	return cmd
}
