package worker

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/notes"
	"github.com/quern-queue/quern/internal/outcome"
)

// HandlerFunc runs one attempt of a job whose params are still encoded.
type HandlerFunc func(ctx context.Context, job *quern.Job) error

// Middleware wraps the running of jobs. The error that it returns decides the outcome, unless next has already
// committed a HandleTx transaction. A handler's panic reaches it as an error.
type Middleware func(next HandlerFunc) HandlerFunc

// Option sets a property of one handler.
type Option func(*handler)

// Backoff gives the waits before the first retry, the second and so on; the last one repeats.
// By default the wait after attempt n is n⁴ seconds or 12 hours, whichever is less, give or take a tenth:
// ten attempts take about four hours.
func Backoff(waits ...time.Duration) Option { return func(h *handler) { h.backoff = waits } }

// handler is a registered kind, with the limits for its jobs whose rows have none.
type handler struct {
	kind        quern.Kind[quern.Raw]
	queue       string
	maxAttempts int
	timeout     time.Duration
	onFailure   string
	backoff     []time.Duration
	trusted     bool
	run         HandlerFunc
}

// Handle registers the handler of a kind. Call it before Run, which reports a kind that is invalid or has two.
//
// What the handler returns decides what becomes of the job. nil completes it. An error or a panic retries it after a
// backoff, and fails it once its attempts are spent. See also [Permanent], [RetryAfter], [Release] and [Bury].
// A job whose params do not decode fails at once.
//
// The context ends when the attempt times out, when the job is cancelled or deleted, when the worker loses its lease
// and when it is aborted. A handler that still runs three seconds later is reported and left behind, and its slot is
// given to the next job.
//
// After a crash a job can run a second time. If its effect must happen once, use [HandleTx] or make it idempotent.
func Handle[T any](w *Worker, kind quern.Kind[T], handle func(ctx context.Context, job *Job[T]) error, options ...Option) {
	if w.started.Load() {
		panic("worker: a handler was registered after Run")
	}
	defaults := kind.Raw().New(nil)
	if err := defaults.Validate(); err != nil {
		w.mistakes = append(w.mistakes, fmt.Errorf("handler for %.60q: %w", kind.Name(), err))
	} else if _, taken := w.handlers[kind.Name()]; taken {
		w.mistakes = append(w.mistakes, fmt.Errorf("kind %q has two handlers: remove one", kind.Name()))
	}
	h := &handler{
		kind:        kind.Raw(),
		queue:       defaults.Queue,
		maxAttempts: cmp.Or(defaults.MaxAttempts, quern.DefaultMaxAttempts),
		timeout:     (cmp.Or(defaults.Timeout, quern.DefaultTimeout) + time.Second - 1).Truncate(time.Second),
		onFailure:   defaults.OnFailure,
		run: outcome.Recovering(func(ctx context.Context, job *quern.Job) error {
			params, err := kind.Decode(job.Params)
			if err != nil {
				return Permanent(err)
			}
			attempt, _ := ctx.Value(notes.Key{}).(*attempt)
			return handle(ctx, &Job[T]{Job: *job, Params: params, attempt: attempt})
		}),
	}
	for _, option := range options {
		option(h)
	}
	for _, middleware := range slices.Backward(w.config.Middleware) {
		h.run = outcome.Recovering(middleware(h.run))
	}
	w.handlers[kind.Name()] = h
}
