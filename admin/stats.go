package admin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
)

// recent is the period that QueueStats.Recent covers, at most.
const recent = 5 * time.Minute

// Stats is the state of every queue that has jobs, settings or a worker, in order of name.
type Stats struct {
	Queues []QueueStats `json:"queues"`
	// Unserved lists the jobs that are ready, in queues that are not paused, and that no live worker will take.
	Unserved []Unserved `json:"unserved"`
}

// QueueStats is the state of one queue.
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
	// Capped lists the statuses whose counts stopped at 10,000.
	Capped []quern.Status `json:"capped,omitempty"`
	Paused bool           `json:"paused"`
	// WaitSeconds is the longest that any of the next jobs has been ready.
	WaitSeconds float64 `json:"wait_seconds"`
	// Recent covers the present minute and the four before it. Workers report every two seconds.
	Recent  Tally `json:"recent"`
	Workers int   `json:"workers"` // that are live and serve it
}

// Tally counts the attempts that ended in some period.
type Tally struct {
	Completed int64 `json:"completed"`
	Errors    int64 `json:"errors"` // attempts that went wrong, whether or not they were the last
	Failed    int64 `json:"failed"` // jobs that failed for good
	// MeanSeconds is how long an attempt took.
	MeanSeconds float64 `json:"mean_seconds"`
}

func tallyOf(t store.Tally) Tally {
	return Tally{t.Completed, t.Errors, t.Failed, t.Duration.Seconds() / float64(max(t.Completed+t.Errors, 1))}
}

// Unserved is jobs of one kind that no live worker will take.
type Unserved struct {
	Queue string `json:"queue"`
	Kind  string `json:"kind"`
	// Jobs counts those among the queue's first 500.
	Jobs int64 `json:"jobs"`
	// NoWorker says that no live worker serves the queue. Otherwise none that does has a handler for the kind.
	NoWorker bool `json:"no_worker"`
}

// String gives the cause.
func (u Unserved) String() string {
	if u.NoWorker {
		return fmt.Sprintf("jobs of kind %q wait in queue %q, which no live worker serves", u.Kind, u.Queue)
	}
	return fmt.Sprintf("jobs of kind %q wait in queue %q, whose live workers have no handler for that kind", u.Kind, u.Queue)
}

func (q *QueueStats) counter(status quern.Status) *int64 {
	return map[quern.Status]*int64{
		quern.Pending: &q.Pending, quern.Delayed: &q.Delayed, quern.Blocked: &q.Blocked, quern.Processing: &q.Processing,
		quern.Completed: &q.Completed, quern.Cancelled: &q.Cancelled, quern.Failed: &q.Failed, quern.Buried: &q.Buried,
	}[status]
}

// Count returns the number of jobs of a status, and whether there are more than that.
func (q QueueStats) Count(status quern.Status) (jobs int64, capped bool) {
	if counter := q.counter(status); counter != nil {
		jobs = *counter
	}
	return jobs, slices.Contains(q.Capped, status)
}

// Stats is quick on a table of any size. Its counts are exact while that has under 100,000 rows, and beyond that stop
// at 10,000 each, except for the statuses given as exact: those take about a second for some millions.
func (a *Admin) Stats(ctx context.Context, exact ...quern.Status) (Stats, error) {
	heads, err := a.store.Heads(ctx, nil, quern.Statuses()...)
	if err != nil {
		return Stats{}, err
	}
	counts, err := a.store.Counts(ctx, heads, exact)
	if err != nil {
		return Stats{}, err
	}
	waiting, err := a.store.Waiting(ctx, heads)
	if err != nil {
		return Stats{}, err
	}
	settings, err := a.store.QueueSettings(ctx)
	if err != nil {
		return Stats{}, err
	}
	tallies, err := a.store.RecentTallies(ctx, recent)
	if err != nil {
		return Stats{}, err
	}
	workers, err := a.liveWorkers(ctx)
	if err != nil {
		return Stats{}, err
	}

	queues := map[string]*QueueStats{}
	queue := func(name string) *QueueStats {
		if queues[name] == nil {
			queues[name] = &QueueStats{Name: name}
		}
		return queues[name]
	}
	for name, setting := range settings {
		queue(name).Paused = setting.Paused
	}
	for name, tally := range tallies {
		queue(name).Recent = tallyOf(tally)
	}
	for _, count := range counts {
		q := queue(count.Queue)
		if counter := q.counter(count.Status); counter != nil { // a newer schema may have more statuses
			*counter += count.Jobs
		}
		if count.Capped {
			q.Capped = append(q.Capped, count.Status)
		}
	}
	for _, worker := range workers {
		for _, name := range worker.Queues {
			queue(name).Workers++
		}
	}
	stats := Stats{Queues: []QueueStats{}, Unserved: []Unserved{}}
	for _, w := range waiting {
		q := queue(w.Queue)
		q.WaitSeconds = max(q.WaitSeconds, w.Longest.Seconds())
		if !q.Paused && !slices.ContainsFunc(workers, func(worker store.WorkerRow) bool { return worker.Takes(w.Queue, w.Kind) }) {
			stats.addUnserved(Unserved{w.Queue, w.Kind, w.Jobs, q.Workers == 0})
		}
	}
	for _, name := range slices.Sorted(maps.Keys(queues)) {
		stats.Queues = append(stats.Queues, *queues[name])
	}
	return stats, nil
}

// addUnserved merges a kind's pending jobs with its due ones.
func (s *Stats) addUnserved(u Unserved) {
	if i := slices.IndexFunc(s.Unserved, func(other Unserved) bool { return other.Queue == u.Queue && other.Kind == u.Kind }); i >= 0 {
		s.Unserved[i].Jobs += u.Jobs
	} else {
		s.Unserved = append(s.Unserved, u)
	}
}

// Period is what happened in one minute or one hour.
type Period struct {
	Start time.Time `json:"start"`
	Tally
}

// History returns, oldest first, every minute of the last period if that is up to two hours, and otherwise every hour
// of it, up to 31 days. queue may be "" for all. It does not read the jobs, so pruning changes nothing.
func (a *Admin) History(ctx context.Context, queue string, period time.Duration) ([]Period, error) {
	step := time.Minute
	if period > 2*time.Hour {
		step, period = time.Hour, min(period, 31*24*time.Hour)
	}
	now, err := a.store.Now(ctx)
	if err != nil {
		return nil, err
	}
	periods := make([]Period, max(period/step, 1))
	first := now.Truncate(step).Add(-time.Duration(len(periods)-1) * step)
	for i := range periods {
		periods[i].Start = first.Add(time.Duration(i) * step)
	}
	rows, err := a.store.History(ctx, queue, step, first)
	for _, row := range rows {
		if i := int(row.Start.Sub(first) / step); i < len(periods) {
			periods[i].Tally = tallyOf(row.Tally)
		}
	}
	return periods, err
}
