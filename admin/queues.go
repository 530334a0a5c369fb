package admin

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/lists"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/timetext"
)

// Queue is a queue's settings.
type Queue struct {
	Name     string    `json:"name"`
	Paused   bool      `json:"paused"`
	ResumeAt time.Time `json:"resume_at,omitzero"`
	// KeepSeconds is how long completed and cancelled jobs are kept.
	KeepSeconds int64 `json:"keep_seconds"`
	// KeepFailedSeconds is how long failed and buried jobs are kept, and nil for ever.
	KeepFailedSeconds *int64 `json:"keep_failed_seconds"`
	Concurrency       int    `json:"concurrency,omitempty"`
	Rate              string `json:"rate,omitempty"` // as in 100/s
}

func queueOf(name string, s store.QueueSettings) Queue {
	keep, _ := s.Retention(quern.Completed)
	q := Queue{Name: name, Paused: s.Paused, ResumeAt: s.ResumeAt, KeepSeconds: int64(keep.Seconds()), Concurrency: s.Concurrency}
	if keep, limited := s.Retention(quern.Failed); limited {
		q.KeepFailedSeconds = new(int64(keep.Seconds()))
	}
	if s.Every > 0 {
		q.Rate = timetext.FormatRate(s.Every)
	}
	return q
}

// Queues returns every queue that has jobs, settings or a worker, in order of name.
func (a *Admin) Queues(ctx context.Context) ([]Queue, error) {
	settings, err := a.store.QueueSettings(ctx)
	if err != nil {
		return nil, err
	}
	heads, err := a.store.Heads(ctx, nil, quern.Statuses()...)
	if err != nil {
		return nil, err
	}
	workers, err := a.liveWorkers(ctx)
	names := slices.AppendSeq(lists.Map(heads, func(h store.Head) string { return h.Queue }), maps.Keys(settings))
	for _, worker := range workers {
		names = append(names, worker.Queues...)
	}
	slices.Sort(names)
	return lists.Map(slices.Compact(names), func(name string) Queue { return queueOf(name, settings[name]) }), err
}

// PauseQueue keeps all workers from claiming a queue's jobs, within a second, for d or if that is 0 until ResumeQueue.
// Running jobs finish, and enqueues go on. The queue need not have any jobs yet.
func (a *Admin) PauseQueue(ctx context.Context, name string, d time.Duration) (Queue, error) {
	if d < 0 {
		return Queue{}, refusedf("a pause cannot last %s", d)
	}
	return a.changeQueue(ctx, name, store.QueueChange{Paused: new(true), PauseFor: d})
}

// ResumeQueue ends a pause.
func (a *Admin) ResumeQueue(ctx context.Context, name string) (Queue, error) {
	return a.changeQueue(ctx, name, store.QueueChange{Paused: new(false)})
}

// Default gives a retention in a [QueueChange] its default: 7 days for Keep, and for ever for KeepFailed.
const Default time.Duration = -1

// QueueChange says what to change about a queue. What is nil stays as it is.
type QueueChange struct {
	Keep       *time.Duration // for completed and cancelled jobs; 0 deletes them within seconds
	KeepFailed *time.Duration // for failed and buried jobs
	// Concurrency and Every are the queue's [quern.Limits], across all workers. 0 is no limit.
	Concurrency *int
	Every       *time.Duration
}

// SetQueue changes a queue's retention and limits. Workers heed them within a second.
func (a *Admin) SetQueue(ctx context.Context, name string, change QueueChange) (Queue, error) {
	var limits quern.Limits
	if change.Concurrency != nil {
		limits.Concurrency = *change.Concurrency
	}
	if change.Every != nil {
		limits.Every = *change.Every
	}
	if err := limits.Validate(); err != nil {
		return Queue{}, refusedf("%w", err)
	}
	if change == (QueueChange{}) {
		return Queue{}, refusedf("there is nothing to set: give a retention or a limit")
	}
	return a.changeQueue(ctx, name, store.QueueChange{Keep: change.Keep, KeepFailed: change.KeepFailed, Concurrency: change.Concurrency, Every: change.Every})
}

func (a *Admin) changeQueue(ctx context.Context, name string, change store.QueueChange) (Queue, error) {
	if err := quern.ValidateName(name); err != nil {
		return Queue{}, refusedf("queue: %w", err)
	}
	if err := a.store.ChangeQueue(ctx, name, change); err != nil {
		return Queue{}, err
	}
	settings, err := a.store.QueueSettings(ctx)
	return queueOf(name, settings[name]), err
}

// Prune deletes the finished jobs that are past their queue's retention, and returns how many. Workers do that by
// themselves, so it is for a database that has none running. progress may be nil.
func (a *Admin) Prune(ctx context.Context, progress func(deleted int64)) (deleted int64, _ error) {
	pace, err := a.pacer(ctx)
	if err != nil {
		return 0, err
	}
	err = a.store.PruneExpired(ctx, new([]store.Head), a.store.QueueSettings, func(start time.Time, n int) error {
		if deleted += int64(n); progress != nil {
			progress(deleted)
		}
		return pace(start)
	})
	return deleted, err
}
