package worker

import (
	"context"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"runtime/debug"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
)

// Permanent wraps an error that no retry can mend. Returned from a handler, it fails the job at once.
// Permanent(nil) is nil.
func Permanent(err error) error {
	if err == nil {
		return nil
	}
	return &verdict{error: err, status: quern.Failed}
}

// RetryAfter wraps an error so that the next attempt comes after d instead of the backoff.
// It spends an attempt, and fails the job if that was the last.
func RetryAfter(d time.Duration, err error) error {
	if err == nil {
		err = fmt.Errorf("the handler asked for a retry after %s", d)
	}
	return &verdict{error: err, status: quern.Delayed, delay: d}
}

// Release returns an error that puts the job back to run after d. It spends no attempt and records no error.
func Release(d time.Duration) error {
	return &verdict{error: fmt.Errorf("released for %s", d), status: quern.Delayed, delay: d, free: true}
}

// Bury returns an error that sets the job aside until someone retries or deletes it.
// The reason becomes its last_error. OnFailure does not apply.
func Bury(reason string) error {
	return &verdict{error: errors.New(reason), status: quern.Buried}
}

// verdict is an error with which a handler picks its job's next status.
type verdict struct {
	error
	status quern.Status
	delay  time.Duration
	free   bool // spends no attempt
}

func (v *verdict) Unwrap() error { return v.error }

// timedOut is the cause with which the context of an attempt that ran too long ends.
type timedOut time.Duration

func (t timedOut) Error() string { return "timed out after " + time.Duration(t).String() }
func (t timedOut) Unwrap() error { return context.DeadlineExceeded }

var errAborted = errors.New("the worker is shutting down")

// troublePause keeps a job from spinning while the pool for HandleTx is in trouble.
const troublePause = time.Second

// decide turns what a handler returned into its job's result.
// cause is why the job's context has ended, or nil, and backoff holds the handler's own waits, if any.
func decide(job *quern.Job, err, cause error, backoff []time.Duration) store.Result {
	if err == nil {
		return store.Result{Status: quern.Completed, Attempt: job.Attempts}
	}
	timeout, isTimeout := errors.AsType[timedOut](cause)
	switch {
	case cause != nil && !isTimeout:
		return store.Result{Status: quern.Pending}
	case errors.As(err, new(ownTrouble)):
		return after(troublePause)
	case errors.As(err, new(connectionLost)):
		result := after(troublePause)
		result.Rescued, result.Error = true, store.ErrorText("the transaction's connection was lost: "+message(err))
		return result
	}

	v, ok := errors.AsType[*verdict](err)
	if !ok {
		v = &verdict{status: quern.Delayed, delay: wait(job.Attempts, backoff, rand.Float64())}
	}
	result := store.Result{Status: v.status}
	if v.status == quern.Delayed {
		if result = after(v.delay); job.Attempts >= job.MaxAttempts && !v.free {
			result = store.Result{Status: quern.Failed}
		}
	}
	if result.Survived = true; v.free {
		return result
	}
	result.Attempt, result.Error = job.Attempts, message(err)
	if isTimeout && !errors.Is(err, timeout) {
		result.Error = timeout.Error() + ": " + result.Error
	}
	result.Error = store.ErrorText(result.Error)
	return result
}

func after(delay time.Duration) store.Result {
	if delay <= 0 {
		return store.Result{Status: quern.Pending}
	}
	return store.Result{Status: quern.Delayed, Delay: delay}
}

// message is never empty, and never panics: fmt catches an Error method that does, as on a nil pointer.
func message(err error) string {
	if text := fmt.Sprintf("%.*s", 2*store.MaxErrorBytes, err); text != "" {
		return text
	}
	return "(no message)"
}

// wait is the backoff after a failed attempt. jitter is from 0 to 1.
func wait(attempt int, backoff []time.Duration, jitter float64) time.Duration {
	if len(backoff) > 0 {
		return backoff[min(attempt, len(backoff))-1]
	}
	seconds := min(math.Pow(float64(attempt), 4), 12*60*60) * (0.9 + 0.2*jitter)
	return time.Duration(seconds * float64(time.Second))
}

// recovering turns a panic into an error with the stack.
func recovering(run HandlerFunc) HandlerFunc {
	return func(ctx context.Context, job *quern.Job) (err error) {
		defer func() {
			if value := recover(); value != nil {
				err = panicked(value)
			}
		}()
		return run(ctx, job)
	}
}

// panicked cuts the value, so that the stack fits in the stored error.
func panicked(value any) error {
	return fmt.Errorf("panic: %.1000s\n\n%s", fmt.Sprint(value), debug.Stack())
}
