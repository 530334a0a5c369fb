package admin

import (
	"context"
	"maps"
	"slices"

	"github.com/quern-queue/quern"
)

// Stats is the state of every queue that has jobs or settings, in order of name.
type Stats struct {
	Queues []QueueStats `json:"queues"`
}

// QueueStats counts one queue's jobs by status.
type QueueStats struct {
	Name       string `json:"name"`
	Pending    int64  `json:"pending"`
	Delayed    int64  `json:"delayed"`
	Blocked    int64  `json:"blocked"`
	Processing int64  `json:"processing"`
	Completed  int64  `json:"completed"`
	Cancelled  int64  `json:"cancelled"`
	Failed     int64  `json:"failed"`
	Buried     int64  `json:"buried"`
	Paused     bool   `json:"paused"`
}

func (q *QueueStats) counter(status quern.Status) *int64 {
	return map[quern.Status]*int64{
		quern.Pending: &q.Pending, quern.Delayed: &q.Delayed, quern.Blocked: &q.Blocked, quern.Processing: &q.Processing,
		quern.Completed: &q.Completed, quern.Cancelled: &q.Cancelled, quern.Failed: &q.Failed, quern.Buried: &q.Buried,
	}[status]
}

// Stats counts the jobs exactly, which reads the whole index.
func (a *Admin) Stats(ctx context.Context) (Stats, error) {
	if err := a.store.CheckSchema(ctx); err != nil {
		return Stats{}, err
	}
	counts, settings, err := a.store.Counts(ctx)
	if err != nil {
		return Stats{}, err
	}
	queues := map[string]QueueStats{}
	for name, setting := range settings {
		queues[name] = QueueStats{Name: name, Paused: setting.Paused}
	}
	for _, count := range counts {
		queue := queues[count.Queue]
		queue.Name = count.Queue
		if counter := queue.counter(count.Status); counter != nil { // a newer schema may have more statuses
			*counter += count.Jobs
		}
		queues[count.Queue] = queue
	}
	stats := Stats{Queues: []QueueStats{}}
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		stats.Queues = append(stats.Queues, queues[name])
	}
	return stats, nil
}
