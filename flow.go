package quern

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"
	"unicode/utf8"
)

// UniqueKey makes an enqueue add nothing, and return the other job's id, while a job of the same kind and key is
// pending, delayed, blocked or processing. Like all keys it is exact: case, accents and trailing spaces count.
func UniqueKey(key string) Option { return func(t *Task) { t.UniqueKey = t.filled(key) } }

// UniqueFor keeps the unique key taken until d after the enqueue, even once the job has completed; the job is not
// pruned before then. A job that fails, or is buried, cancelled or deleted, frees its key at once.
func UniqueFor(d time.Duration) Option { return func(t *Task) { t.UniqueFor = d } }

// Debounce runs a job once no task with its unique key has come for d. Each later enqueue replaces the waiting job's
// params and pushes its time back. If the job is running, one more is enqueued, to start after that run.
func Debounce(d time.Duration) Option { return func(t *Task) { t.Debounce = d } }

// OrderKey makes the jobs that share the key, of any kind and in any queue, run one at a time in order of id.
// Those behind a job wait through its delay and its retries and, if it fails or is buried, until it is retried,
// cancelled or deleted.
func OrderKey(key string) Option { return func(t *Task) { t.OrderKey = t.filled(key) } }

// LimitKey applies limits, across all workers, to the jobs that share the key, of any kind and in any queue.
// They are let through in order of id. Give them all the same limits: those of the first in line count.
func LimitKey(key string, limits Limits) Option {
	return func(t *Task) { t.LimitKey, t.Limits = t.filled(key), limits }
}

// KeyField completes a task's keys from its params, which must be a JSON object: the value of this field is appended
// to each key. So OrderKey("user:") with KeyField("user_id") orders each user's jobs, and can be a kind's default.
func KeyField(name string) Option { return func(t *Task) { t.KeyField = name } }

// InBatch adds a job to a batch that has not finished, such as the [Job.BatchID] of a running job.
func InBatch(id int64) Option { return func(t *Task) { t.BatchID = id } }

// After keeps a job blocked until the jobs with these ids have completed. If one fails, it waits for that one to be
// retried. If one is cancelled or deleted, it is cancelled.
func After(ids ...int64) Option { return func(t *Task) { t.After = slices.Concat(t.After, ids) } }

// Step names a task for [AfterSteps]. The name is not stored.
func Step(name string) Option { return func(t *Task) { t.Step = name } }

// AfterSteps is [After] for tasks that come earlier in the same call, and so have no ids yet.
func AfterSteps(names ...string) Option {
	return func(t *Task) { t.AfterSteps = slices.Concat(t.AfterSteps, names) }
}

// filled refuses an empty key, which would quietly mean none.
func (t *Task) filled(key string) string {
	if key == "" {
		t.err = errors.New("a key is empty")
	}
	return key
}

// Limits bound the jobs of a key or a queue. Waiting on them spends no attempt and no slot.
type Limits struct {
	// Concurrency is how many may run at once. 0 is any number.
	Concurrency int
	// Every is the mean time from one start to the next, as in time.Second / 100. 0 is no limit.
	// Starts are spread evenly: a quiet hour saves up no burst.
	Every time.Duration
}

// Validate returns the reason for which the limits cannot be applied, or nil.
func (l Limits) Validate() error {
	switch {
	case l.Concurrency < 0 || l.Concurrency > math.MaxInt32:
		return fmt.Errorf("the concurrency is %d: it must be from 0 (no limit) to %d", l.Concurrency, math.MaxInt32)
	case l.Every != 0 && (l.Every < time.Microsecond || l.Every > longest):
		return fmt.Errorf("the rate is one job every %s: that must be from 1µs to 136 years", l.Every)
	}
	return nil
}

// Keyed returns the task as it is stored: with its KeyField applied, and its Debounce as its delay.
// Producers call it; an error wraps [ErrInvalid].
func (t Task) Keyed() (Task, error) {
	t.Delay = cmp.Or(t.Debounce, t.Delay)
	if t.KeyField == "" {
		return t, nil
	}
	var fields map[string]json.RawMessage
	_ = json.Unmarshal(t.Params, &fields) // what is not an object has no fields
	value := string(fields[t.KeyField])
	if value == "" || value == "null" || value[0] == '{' || value[0] == '[' {
		return t, fmt.Errorf("%w: the key is to end with the field %q, but the params have no text or number of that name", ErrInvalid, t.KeyField)
	}
	_ = json.Unmarshal([]byte(value), &value) // a number stays as it was written
	for _, key := range []*string{&t.UniqueKey, &t.OrderKey, &t.LimitKey} {
		if *key != "" {
			*key += value
		}
	}
	t.KeyField = ""
	return t, t.Validate()
}

func (t *Task) flowFault() error {
	for _, key := range []string{t.UniqueKey, t.OrderKey, t.LimitKey} {
		if length := utf8.RuneCountInString(key); length > MaxNameLength {
			return fmt.Errorf("a key has %d characters, over the limit of %d: use a hash of it", length, MaxNameLength)
		} else if !utf8.ValidString(key) {
			return fmt.Errorf("the key %q is not UTF-8", key)
		}
	}
	switch {
	case t.UniqueFor < 0 || t.UniqueFor > longest || t.Debounce < 0 || t.Debounce > longest:
		return errors.New("the time for which a key is held or debounced must be from 0 to 136 years")
	case t.UniqueKey == "" && t.UniqueFor+t.Debounce > 0:
		return errors.New("there is a time to hold or debounce a unique key, but no such key: give one")
	case t.Debounce > 0 && (t.UniqueFor > 0 || !t.At.IsZero() || t.Delay != 0 && t.Delay != t.Debounce):
		return errors.New("a debounce sets the job's time, and frees its key when it runs: leave out the delay, the time and the time to hold the key")
	case t.OrderKey != "" && t.LimitKey != "":
		return errors.New("a job can have an order key or a limit key, not both: limit its queue instead")
	case t.LimitKey != "" && t.Limits == Limits{}:
		return errors.New("the limit key has no limit: give a concurrency or a rate")
	case t.LimitKey == "" && t.Limits != Limits{}:
		return errors.New("there are limits, but no limit key for them to apply to: give one")
	case t.KeyField != "" && t.UniqueKey+t.OrderKey+t.LimitKey == "":
		return errors.New("there is a key field, but no key for it to complete: give a unique, order or limit key")
	case len(t.After)+len(t.AfterSteps) > MaxParents:
		return fmt.Errorf("it waits for %d jobs, over the limit of %d: make them a batch", len(t.After)+len(t.AfterSteps), MaxParents)
	}
	return t.Limits.Validate()
}
