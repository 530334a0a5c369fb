package scheduler

import (
	"cmp"
	"context"
	"iter"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/outcome"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/usersql"
	"github.com/quern-queue/quern/producer"
)

// fanOutTimeout bounds one try at a tick, so that a query that hangs is noticed and tried again.
const fanOutTimeout = time.Hour

// Batch is the jobs of one tick.
type Batch struct {
	ID   int64 `json:"batch_id"` // in each job's column batch_id
	Jobs int   `json:"count"`
}

func (p *plan) fansOut() bool { return p.ForEach != "" || p.ForEachFunc != nil }

// tasks yields what a tick enqueues.
func (s *Scheduler) tasks(ctx context.Context, p *plan, tick Tick) iter.Seq2[quern.Task, error] {
	switch {
	case p.ForEachFunc != nil:
		return p.ForEachFunc(ctx, tick)
	case p.ForEach != "":
		query, _ := p.query.Bind(tick.values()) // compile has tried it
		return usersql.Tasks(ctx, s.db, query, p.Task)
	}
	return func(yield func(quern.Task, error) bool) { yield(p.Task, nil) }
}

// enqueue adds a tick's jobs to tx, all or none.
func (s *Scheduler) enqueue(ctx context.Context, tx store.Session, p *plan, tick Tick) (Batch, error) {
	enqueued, err := producer.New(s.db, s.config.Middleware...).In(tx).EnqueueBatch(ctx,
		producer.Batch{Name: p.Name, ScheduledAt: tick.ScheduledAt, OnFinish: p.OnFinish, OnSuccess: p.OnSuccess},
		s.keepingAlive(ctx, tx, p, tick))
	return Batch(enqueued), err
}

// keepingAlive yields a tick's tasks, and keeps tx from looking idle while their source is slow.
func (s *Scheduler) keepingAlive(ctx context.Context, tx store.Session, p *plan, tick Tick) iter.Seq2[quern.Task, error] {
	return func(yield func(quern.Task, error) bool) {
		sourceCtx, cancel := context.WithTimeout(ctx, fanOutTimeout)
		tasks := make(chan quern.Task, 16) // each may be 4 MiB
		var sourceErr error
		go func() {
			defer close(tasks)
			sourceErr = s.pour(sourceCtx, p, tick, tasks)
		}()
		defer func() {
			cancel()
			for range tasks { // until the source has ended
			}
		}()

		idle := time.NewTicker(s.config.Lease / 4)
		defer idle.Stop()
		for {
			select {
			case task, ok := <-tasks:
				if !ok && sourceErr != nil {
					yield(task, sourceErr)
				}
				if !ok || !yield(task, nil) {
					return
				}
			case <-idle.C:
				if err := store.KeepAlive(ctx, tx); err != nil {
					yield(quern.Task{}, err)
					return
				}
			}
		}
	}
}

func (s *Scheduler) pour(ctx context.Context, p *plan, tick Tick, into chan<- quern.Task) (err error) {
	defer func() {
		if value := recover(); value != nil {
			err = outcome.Panicked(value)
		}
	}()
	for task, err := range s.tasks(ctx, p, tick) {
		if err = cmp.Or(err, ctx.Err()); err != nil {
			return err
		}
		into <- task
	}
	return ctx.Err() // a source that stops quietly when its context ends has not yielded everything
}
