package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"runtime/debug"
	"slices"
	"time"

	"github.com/quern-queue/quern"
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
func (s *Scheduler) enqueue(ctx context.Context, tx store.Session, p *plan, tick Tick) (batch Batch, err error) {
	var jobs store.JobRange
	batch.ID, err = store.AddBatch(ctx, tx, p.Name, tick.ScheduledAt, func(id int64) (_ store.JobRange, err error) {
		label := func(next producer.EnqueueFunc) producer.EnqueueFunc {
			return func(ctx context.Context, tasks []quern.Task) ([]int64, error) {
				for i := range tasks {
					tasks[i].BatchID = id
				}
				ids, err := next(ctx, tasks)
				if len(ids) > 0 {
					jobs.First, jobs.Last = cmp.Or(jobs.First, ids[0]), ids[len(ids)-1]
				}
				return ids, err
			}
		}
		middleware := append(slices.Clone(s.config.Middleware), label)
		jobs.Jobs, err = producer.New(s.db, middleware...).In(tx).EnqueueSeq(ctx, s.keepingAlive(ctx, tx, p, tick))
		return jobs, err
	})
	batch.Jobs = jobs.Jobs
	return batch, err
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
			err = fmt.Errorf("panic: %v\n\n%s", value, debug.Stack())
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
