// Package outcome decides what becomes of a job, from what its handler returned.
package outcome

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

// Verdict is an error with which a handler picks its job's next status.
type Verdict struct {
	Err    error
	Status quern.Status
	Delay  time.Duration
	Free   bool // spends no attempt
}

func (v *Verdict) Error() string { return v.Err.Error() }
func (v *Verdict) Unwrap() error { return v.Err }

// TimedOut is the cause with which the context of an attempt that ran too long ends.
type TimedOut time.Duration

func (t TimedOut) Error() string { return "timed out after " + time.Duration(t).String() }
func (t TimedOut) Unwrap() error { return context.DeadlineExceeded }

// OwnTrouble is an error from one of Quern's statements. It is never charged to the job.
type OwnTrouble struct{ Err error }

func (e OwnTrouble) Error() string { return e.Err.Error() }
func (e OwnTrouble) Unwrap() error { return e.Err }

// ConnectionLost is a handler's error in a transaction whose connection broke. Like a crash it spends no attempt and
// counts as a rescue, so that a job that breaks its connection every time does come to an end.
type ConnectionLost struct{ Err error }

func (e ConnectionLost) Error() string { return e.Err.Error() }
func (e ConnectionLost) Unwrap() error { return e.Err }

// troublePause keeps a job from spinning while the pool for HandleTx is in trouble.
const troublePause = time.Second

// Decide turns what a handler returned into its job's result.
// cause is why the job's context has ended, or nil, and backoff holds the handler's own waits, if any.
func Decide(job *quern.Job, err, cause error, backoff []time.Duration) store.Result {
	if err == nil {
		return store.Result{Status: quern.Completed, Attempt: job.Attempts}
	}
	timeout, isTimeout := errors.AsType[TimedOut](cause)
	switch {
	case cause != nil && !isTimeout:
		return store.Result{Status: quern.Pending}
	case errors.As(err, new(OwnTrouble)):
		return after(troublePause)
	case errors.As(err, new(ConnectionLost)):
		result := after(troublePause)
		result.Rescued, result.Error = true, store.ErrorText("the transaction's connection was lost: "+message(err))
		return result
	}

	v, ok := errors.AsType[*Verdict](err)
	if !ok {
		v = &Verdict{Status: quern.Delayed, Delay: wait(job.Attempts, backoff, rand.Float64())}
	}
	result := store.Result{Status: v.Status}
	if v.Status == quern.Delayed {
		if result = after(v.Delay); job.Attempts >= job.MaxAttempts && !v.Free {
			result = store.Result{Status: quern.Failed}
		}
	}
	if result.Survived = true; v.Free {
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

// Recovering turns a panic into an error with the stack.
func Recovering[F ~func(context.Context, *quern.Job) error](run F) F {
	return func(ctx context.Context, job *quern.Job) (err error) {
		defer func() {
			if value := recover(); value != nil {
				err = Panicked(value)
			}
		}()
		return run(ctx, job)
	}
}

// Panicked cuts the value, so that the stack fits in the stored error.
func Panicked(value any) error {
	return fmt.Errorf("panic: %.1000s\n\n%s", fmt.Sprint(value), debug.Stack())
}

// Name returns the word for what a handler's error amounts to: completed, failed, buried, retried, or released for any
// run that spends no attempt. ctx is the handler's.
func Name(ctx context.Context, job *quern.Job, err error) string {
	switch result := Decide(job, err, context.Cause(ctx), nil); {
	case result.Status.Finished():
		return string(result.Status)
	case result.Attempt > 0:
		return "retried"
	}
	return "released"
}
