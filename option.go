package quern

import (
	"maps"
	"time"
)

// Option sets a property of one task when passed to [Kind.New], or of all a kind's tasks when passed to [Define].
type Option func(*Task)

// Queue picks the queue. The default is "default". Names are case-sensitive.
func Queue(name string) Option { return func(t *Task) { t.Queue = name } }

// Priority orders the ready jobs of a queue: lower runs first, and equals run in order of id. The default is 1024.
func Priority(priority uint32) Option { return func(t *Task) { t.Priority = priority } }

// MaxAttempts is how often the handler may fail before the job does. The default is 10.
// A crash, a shutdown and a release spend no attempt.
func MaxAttempts(n int) Option { return func(t *Task) { t.MaxAttempts = n } }

// Timeout is how long one attempt may run before its context ends, rounded up to whole seconds.
// The default is 30 minutes.
func Timeout(d time.Duration) Option { return func(t *Task) { t.Timeout = d } }

// OnFailure names a kind, with [Failure] as its params, that is enqueued in the commit that fails the job for good.
// It takes its queue and other options from the worker's handler for it. If that worker has none, it goes to "default".
func OnFailure(kind string) Option { return func(t *Task) { t.OnFailure = kind } }

// Delay keeps a task from running until d after it is enqueued, by the database's clock. It replaces an earlier At.
func Delay(d time.Duration) Option { return func(t *Task) { t.Delay, t.At = d, time.Time{} } }

// At keeps a task from running until the database's clock reaches when. It replaces an earlier Delay.
func At(when time.Time) Option { return func(t *Task) { t.Delay, t.At = 0, when } }

// Meta attaches a value, such as a trace id, that travels beside the params and comes back in [Job.Meta].
func Meta(key, value string) Option {
	return func(t *Task) {
		meta := make(map[string]string, len(t.Meta)+1) // the old map may be shared with the kind's other tasks
		maps.Copy(meta, t.Meta)
		meta[key] = value
		t.Meta = meta
	}
}
