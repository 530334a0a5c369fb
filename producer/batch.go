package producer

import (
	"context"
	"fmt"
	"iter"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
)

// Batch describes a group of jobs that is counted, and can be followed up, as one.
type Batch struct {
	// Name is for people, and need not be unique.
	Name string
	// OnFinish runs once, when no job of the batch is waiting or running any more, whatever became of them.
	OnFinish *quern.Task
	// OnSuccess runs once, when all have completed. While some have failed it waits for them to be retried, and if any
	// is cancelled or deleted it is cancelled.
	//
	// A follow-up with no params, or a zero [BatchEnd], gets {"batch_id": ID}. It cannot have a unique
	// key or an order key, or wait for anything else.
	OnSuccess *quern.Task
	// Open keeps the batch from finishing until it is sealed with package admin, so that other calls can add jobs to
	// it with [quern.InBatch]. Its own jobs can add to it in any case.
	Open bool
	// ScheduledAt is the time for which the work is done, if there is one, such as a schedule's tick.
	ScheduledAt time.Time
}

// BatchEnd is the params of a follow-up that has none of its own.
type BatchEnd struct {
	BatchID int64 `json:"batch_id"`
}

// EnqueuedBatch is a batch's id, and the number of jobs that it began with.
type EnqueuedBatch struct {
	ID   int64 `json:"batch_id"`
	Jobs int   `json:"count"`
}

// Validate returns the reason, wrapping [quern.ErrInvalid], for which the batch would be refused, or nil.
func (b Batch) Validate() error {
	if err := quern.ValidateName(b.Name); err != nil {
		return fmt.Errorf("%w: batch: %w", quern.ErrInvalid, err)
	}
	for _, t := range []*quern.Task{b.OnFinish, b.OnSuccess} {
		if t == nil {
			continue
		}
		if err := t.Validate(); err != nil {
			return fmt.Errorf("follow-up: %w", err)
		}
		if t.UniqueKey != "" || t.OrderKey != "" || t.BatchID != 0 || len(t.After)+len(t.AfterSteps) > 0 {
			return fmt.Errorf("%w: the follow-up %q waits for its batch alone: leave out its unique key, order key, batch and parents", quern.ErrInvalid, t.Kind)
		}
	}
	return nil
}

// EnqueueBatch is [Producer.EnqueueSeq] for jobs that make up a new batch. [Tasks] makes the stream of a slice.
func (p *Producer) EnqueueBatch(ctx context.Context, batch Batch, tasks iter.Seq2[quern.Task, error]) (enqueued EnqueuedBatch, _ error) {
	if err := batch.Validate(); err != nil {
		return EnqueuedBatch{}, err
	}
	err := p.insertAll(ctx, func(in *store.Inserter) (err error) {
		enqueued.ID, err = in.AddBatch(ctx, store.NewBatch{Name: batch.Name, ScheduledAt: batch.ScheduledAt, Open: batch.Open},
			func() error { return p.pour(ctx, in, tasks) })
		enqueued.Jobs = in.Added
		if err == nil {
			err = p.followUp(ctx, in, batch.OnFinish, store.BatchFinished, enqueued.ID)
		}
		if err == nil {
			err = p.followUp(ctx, in, batch.OnSuccess, store.BatchSucceeded, enqueued.ID)
		}
		return err
	})
	if err != nil {
		return EnqueuedBatch{}, err
	}
	return enqueued, nil
}

func (p *Producer) followUp(ctx context.Context, in *store.Inserter, followUp *quern.Task, event store.Event, batchID int64) error {
	if followUp == nil {
		return nil
	}
	task := *followUp
	if text := string(task.Params); text == "" || text == "null" || text == `{"batch_id":0}` {
		task.Params = quern.Define[BatchEnd](task.Kind).New(BatchEnd{batchID}).Params
	}
	_, err := p.through(func(ctx context.Context, tasks []quern.Task) ([]int64, error) {
		return in.AddFollowUp(ctx, tasks[0], event, batchID)
	}, 0, false)(ctx, []quern.Task{task})
	return err
}

// Tasks returns a stream of tasks that are at hand.
func Tasks(tasks ...quern.Task) iter.Seq2[quern.Task, error] {
	return func(yield func(quern.Task, error) bool) {
		for _, task := range tasks {
			if !yield(task, nil) {
				return
			}
		}
	}
}
