package worker

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"unicode/utf8"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/notes"
)

// Job is what a handler gets: the job, with its params decoded.
type Job[T any] struct {
	quern.Job
	Params T

	attempt *attempt
}

func (j *Job[T]) keeper(ctx context.Context) notes.Keeper {
	if j.attempt != nil {
		return j.attempt
	}
	if keeper, ok := ctx.Value(notes.Key{}).(notes.Keeper); ok {
		return keeper
	}
	return notes.InMemory(notes.Kept{}, func() {}) // a test has called the handler by itself
}

// Touch restarts the attempt's timeout, for a handler that is slow but getting on. It costs no round trip.
// It returns an error, and the handler should stop, if ctx or the attempt has already ended.
func (j *Job[T]) Touch(ctx context.Context) error {
	return cmp.Or(j.keeper(ctx).Touch(), context.Cause(ctx))
}

// Progress says that done out of total steps are behind the job; total is 0 if it is not known. It costs no round
// trip, so call it as often as you like: the latest is written twice a second, and with the attempt's end.
func (j *Job[T]) Progress(ctx context.Context, done, total int64) {
	j.keeper(ctx).SetProgress(quern.Progress{Done: done, Total: total})
}

// SetResult stores a value, as JSON of up to 1 MiB, in the commit that completes the job.
// If the attempt ends in any other way it is dropped.
func (j *Job[T]) SetResult(ctx context.Context, result any) error {
	encoded, err := encodeNote("result", result)
	if err != nil {
		return err
	}
	return j.keeper(ctx).SetResult(encoded)
}

// SaveCheckpoint commits a value, as JSON of up to 1 MiB, for later attempts to resume from. It waits out an outage,
// and returns an error if the job is no longer this attempt's.
//
// A [HandleTx] handler cannot save one, because its work is rolled back when it fails and the checkpoint would not be.
func (j *Job[T]) SaveCheckpoint(ctx context.Context, checkpoint any) error {
	encoded, err := encodeNote("checkpoint", checkpoint)
	if err != nil {
		return err
	}
	return j.keeper(ctx).SaveCheckpoint(ctx, encoded)
}

// Checkpoint decodes the last checkpoint that any attempt saved into what target points to, and reports whether there
// is one. If there is none it leaves target alone.
func (j *Job[T]) Checkpoint(ctx context.Context, target any) (found bool, _ error) {
	encoded, err := j.keeper(ctx).Checkpoint(ctx)
	if err != nil || encoded == nil {
		return false, err
	}
	if err := json.Unmarshal(encoded, target); err != nil {
		return false, fmt.Errorf("the checkpoint does not decode into %T: %w", target, err)
	}
	return true, nil
}

// Parents returns the jobs that this one was enqueued [quern.After], in order of id, with their results.
// Those may have 64 MiB together.
func (j *Job[T]) Parents(ctx context.Context) ([]quern.Parent, error) {
	return j.keeper(ctx).Parents(ctx)
}

// encodeNote encodes as params are encoded. Its errors are permanent, since the next attempt would do no better.
func encodeNote(what string, value any) (json.RawMessage, error) {
	const most = 1 << 20
	task := quern.Define[any](what).New(value)
	if !json.Valid(task.Params) || !utf8.Valid(task.Params) {
		return nil, Permanent(fmt.Errorf("the %s, a %T, cannot be encoded as JSON", what, value))
	}
	if len(task.Params) > most {
		return nil, Permanent(fmt.Errorf("the %s is %d bytes, over the limit of 1 MiB: store the data elsewhere and keep a reference to it", what, len(task.Params)))
	}
	return json.RawMessage(task.Params), nil
}
