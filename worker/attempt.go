package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/node"
	"github.com/quern-queue/quern/internal/notes"
	"github.com/quern-queue/quern/internal/outcome"
	"github.com/quern-queue/quern/internal/store"
)

// attempt is one run of one job. It is also the handler's context.
type attempt struct {
	context.Context
	node    *node.Node
	job     *node.Job
	handler *handler
	view    quern.Job // with the limits that apply; middleware gets a copy
	started time.Time

	touched   atomic.Int64 // the time from started to the last touch
	ownTime   atomic.Bool  // Quern, not the handler, is using the time
	committed atomic.Bool  // the job was completed in its handler's transaction
	woke      bool         // and that left a wake-up
	concluded atomic.Bool  // the runner or the watchdog has taken the result in hand
	inTx      atomic.Bool  // the handler is a HandleTx
	progress  atomic.Pointer[quern.Progress]
	stored    atomic.Pointer[json.RawMessage] // the handler's result
	endedAt   time.Time                       // when the watchdog first saw the context ended; only it uses this
}

func (w *Worker) newAttempt(n *node.Node, job *node.Job, now time.Time) *attempt {
	h := w.handlers[job.Kind]
	a := &attempt{Context: job.Context, node: n, job: job, handler: h, view: job.Job, started: now}
	a.view.Attempts++
	a.view.MaxAttempts = cmp.Or(a.view.MaxAttempts, h.maxAttempts)
	a.view.Timeout = cmp.Or(a.view.Timeout, h.timeout)
	return a
}

func (a *attempt) Value(key any) any {
	if key == (notes.Key{}) {
		return a
	}
	return a.Context.Value(key)
}

// Err reports a timeout as a context with a deadline would. This one has none, since Touch moves it.
func (a *attempt) Err() error {
	err := a.Context.Err()
	if err != nil && errors.Is(context.Cause(a.Context), context.DeadlineExceeded) {
		return context.DeadlineExceeded
	}
	return err
}

func (a *attempt) touch() error {
	a.touched.Store(int64(time.Since(a.started)))
	return context.Cause(a.Context)
}

func (a *attempt) overdue(now time.Time) bool {
	return now.Sub(a.started)-time.Duration(a.touched.Load()) >= a.view.Timeout
}

// run calls the handler, unless the job must not run, and returns the result.
func (a *attempt) run() store.Result {
	var err error
	switch {
	case a.Context.Err() != nil:
		return store.Result{Status: quern.Pending}
	case a.job.Rescues >= node.MaxRescues:
		// Its count starts afresh, so that it runs if someone retries it.
		return store.Result{Status: quern.Failed, Survived: true, Error: fmt.Sprintf(
			"rescued %d times: each time its worker died, or lost its connection, while holding it", a.job.Rescues)}
	case a.job.Damage != nil:
		err = Permanent(a.job.Damage)
	default:
		view := a.view
		err = a.handler.run(a, &view)
	}
	return a.result(err)
}

func (a *attempt) result(err error) store.Result {
	result := outcome.Decide(&a.view, err, context.Cause(a.Context), a.handler.backoff)
	result.Duration, result.Notes = time.Since(a.started), a.notes(result.Status == quern.Completed)
	return result
}

// conclude logs an attempt's result and passes it to the node.
func (w *Worker) conclude(a *attempt, result store.Result) {
	n, job := a.node, a.job
	if a.committed.Load() {
		w.log(a, store.Result{Status: quern.Completed, Duration: result.Duration})
		n.Completed(job, result.Duration, a.woke)
		return
	}
	if kind := cmp.Or(job.OnFailure, a.handler.onFailure); result.Status == quern.Failed && kind != "" && kind != job.Kind {
		if result.FollowUp = followUp(w.Kind(kind), &a.view, result, n.MaxPacket()); result.FollowUp == nil {
			w.config.Logger.Error("the job's on_failure is not a valid kind, so nothing is enqueued", "job_id", job.ID, "on_failure", kind)
		}
	}
	w.log(a, result)
	n.Finish(job, result)
}

func (w *Worker) log(a *attempt, result store.Result) {
	level, text := slog.LevelDebug, "job released"
	cause := context.Cause(a.Context)
	switch {
	case result.Status == quern.Completed && !errors.Is(cause, store.ErrNotOwned) || a.committed.Load():
		text = "job completed"
	case cause != nil && result.Attempt == 0 || errors.Is(cause, store.ErrNotOwned):
		level, text, result.Error = slog.LevelInfo, "job interrupted", cause.Error()
	case result.Status == quern.Failed:
		level, text = slog.LevelError, "job failed"
	case result.Status == quern.Buried:
		level, text = slog.LevelWarn, "job buried"
	case result.Error != "":
		level, text = slog.LevelWarn, "job will be retried"
	}
	log := w.config.Logger
	if !log.Enabled(a, level) {
		return
	}
	attrs := []slog.Attr{
		slog.Int64("job_id", a.job.ID), slog.String("kind", a.job.Kind), slog.String("queue", a.job.Queue),
		slog.Int("attempt", a.view.Attempts), slog.Duration("took", result.Duration),
	}
	if result.Delay > 0 {
		attrs = append(attrs, slog.Duration("again_in", result.Delay.Round(time.Millisecond)))
	}
	if result.Error != "" {
		attrs = append(attrs, slog.String("error", result.Error))
	}
	log.LogAttrs(a, level, text, attrs...)
}
