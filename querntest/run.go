// Package querntest is for an application's own tests. [Run] calls one handler, and needs no database.
// A [Database] shows what was enqueued, and runs it.
package querntest

import (
	"cmp"
	"context"
	"encoding/json"
	"testing"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/notes"
	"github.com/quern-queue/quern/internal/outcome"
	"github.com/quern-queue/quern/worker"
)

// Outcome is what a worker would make of one attempt.
type Outcome struct {
	// Status is Completed, Failed, Buried or, for a retry or a release, Delayed or Pending.
	Status quern.Status
	// Err is what the handler returned, or its panic.
	Err error
	// Delay is the wait before the next run; the default backoff applies unless the handler has chosen one.
	Delay time.Duration
	// Attempts counts those spent, this one included unless it was a release.
	Attempts int

	Progress   quern.Progress
	Checkpoint json.RawMessage
	Result     json.RawMessage // nil unless the job completed
}

// Option sets the scene for [Run].
type Option func(*scene)

type scene struct {
	attempts int
	notes.Kept
}

// Following makes the run the one that comes after an earlier outcome, with its attempts and its checkpoint.
func Following(earlier Outcome) Option {
	return func(s *scene) { s.attempts, s.Checkpoint = earlier.Attempts, earlier.Checkpoint }
}

// Parents gives the job parents, whose results it can read.
func Parents(parents ...quern.Parent) Option { return func(s *scene) { s.Parents = parents } }

// Run calls a handler once, as a worker would: the params are encoded and decoded, the kind's attempts and timeout
// apply, and a panic is an error. For a [worker.HandleTx] handler, pass a function that gives it a transaction.
func Run[T any](t testing.TB, kind quern.Kind[T], handle func(context.Context, *worker.Job[T]) error, params T, options ...Option) Outcome {
	t.Helper()
	var s scene
	for _, option := range options {
		option(&s)
	}
	task := kind.New(params)
	if err := task.Validate(); err != nil {
		t.Fatal(err)
	}
	job := &quern.Job{
		ID: 1, Kind: task.Kind, Queue: task.Queue, Params: task.Params, Priority: task.Priority, Meta: task.Meta, AvailableAt: time.Now().UTC(),
		Attempts: s.attempts + 1, MaxAttempts: cmp.Or(task.MaxAttempts, quern.DefaultMaxAttempts), Timeout: cmp.Or(task.Timeout, quern.DefaultTimeout),
	}
	ctx, cancel := context.WithCancelCause(t.Context())
	defer cancel(nil)
	timeout := time.AfterFunc(job.Timeout, func() { cancel(outcome.TimedOut(job.Timeout)) })
	defer timeout.Stop()
	keeper := notes.InMemory(s.Kept, func() { timeout.Reset(job.Timeout) })
	ctx = context.WithValue(ctx, notes.Key{}, keeper)
	err := outcome.Recovering(func(ctx context.Context, job *quern.Job) error {
		decoded, err := kind.Decode(job.Params)
		if err != nil {
			return worker.Permanent(err)
		}
		return handle(ctx, &worker.Job[T]{Job: *job, Params: decoded})
	})(ctx, job)

	result, kept := outcome.Decide(job, err, context.Cause(ctx), nil), keeper.Kept()
	if result.Status != quern.Completed {
		kept.Result = nil
	}
	return Outcome{result.Status, err, result.Delay, max(result.Attempt, s.attempts), kept.Progress, kept.Checkpoint, kept.Result}
}
