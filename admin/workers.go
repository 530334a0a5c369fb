package admin

import (
	"context"
	"slices"
	"time"

	"github.com/quern-queue/quern/internal/lists"
	"github.com/quern-queue/quern/internal/store"
)

// Worker is a process that holds a lease.
type Worker struct {
	ID      int64    `json:"id"`
	Host    string   `json:"host"`
	PID     int      `json:"pid"`
	Version string   `json:"version"`
	Queues  []string `json:"queues"`
	Kinds   []string `json:"kinds"` // none for "quern beanstalkd", whose clients take any
	Slots   int      `json:"slots"`
	Busy    int      `json:"busy"` // slots, as of its last heartbeat
	// State is "live"; "restarting" while it finishes its jobs in order to exit; or "silent" once half its lease has
	// passed without a heartbeat. The row of a silent worker goes, and its jobs are rescued, when the lease ends.
	State       string    `json:"state"`
	StartedAt   time.Time `json:"started_at"`
	HeartbeatAt time.Time `json:"heartbeat_at"`
}

func workerOf(row store.WorkerRow) Worker {
	state := "live"
	if row.Silent {
		state = "silent"
	} else if row.Restart {
		state = "restarting"
	}
	return Worker{int64(row.ID), row.Host, row.PID, row.Version, row.Queues, row.Kinds, row.Slots, row.Busy, state, row.StartedAt, row.HeartbeatAt}
}

// Workers returns every worker, in order of host and process id.
func (a *Admin) Workers(ctx context.Context) ([]Worker, error) {
	rows, err := a.store.Workers(ctx)
	return lists.Map(rows, workerOf), err
}

// liveWorkers returns those that are taking jobs.
func (a *Admin) liveWorkers(ctx context.Context) ([]store.WorkerRow, error) {
	rows, err := a.store.Workers(ctx)
	return slices.DeleteFunc(rows, func(w store.WorkerRow) bool { return w.Silent || w.Restart }), err
}

// RestartWorkers asks the workers that serve a queue, or all if queue is "", to finish their running jobs, however
// long that takes, and exit. They stop claiming within about a second. It returns those that it has asked.
func (a *Admin) RestartWorkers(ctx context.Context, queue string) ([]Worker, error) {
	rows, err := a.store.Workers(ctx)
	if err != nil {
		return nil, err
	}
	rows = slices.DeleteFunc(rows, func(w store.WorkerRow) bool {
		return len(w.Kinds) == 0 || queue != "" && !slices.Contains(w.Queues, queue) // a protocol server has no code to reload
	})
	for i := range rows {
		rows[i].Restart = true
	}
	return lists.Map(rows, workerOf), a.store.AskToRestart(ctx, lists.Map(rows, func(w store.WorkerRow) store.WorkerID { return w.ID }))
}
