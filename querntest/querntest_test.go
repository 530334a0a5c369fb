package querntest_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/querntest"
	"github.com/quern-queue/quern/worker"
)

var count = quern.Define[int]("count", quern.MaxAttempts(3))

// countUp takes one step an attempt.
func countUp(ctx context.Context, job *worker.Job[int]) error {
	at := 0
	if _, err := job.Checkpoint(ctx, &at); err != nil {
		return err
	}
	at++
	job.Progress(ctx, int64(at), int64(job.Params))
	if err := errors.Join(job.SaveCheckpoint(ctx, at), job.SetResult(ctx, at)); err != nil || at == job.Params {
		return err
	}
	return errors.New("not there yet")
}

func TestAHandlerRunsWithoutADatabaseAsAWorkerWouldRunIt(t *testing.T) {
	first := querntest.Run(t, count, countUp, 2)
	require.Equal(t, quern.Delayed, first.Status)
	require.InDelta(t, 1, first.Delay.Seconds(), 0.1)
	require.Nil(t, first.Result)
	require.Equal(t, querntest.Outcome{
		Status: quern.Completed, Attempts: 2, Progress: quern.Progress{Done: 2, Total: 2}, Checkpoint: []byte("2"), Result: []byte("2"),
	}, querntest.Run(t, count, countUp, 2, querntest.Following(first)))
	require.Equal(t, quern.Failed, querntest.Run(t, count, countUp, 9, querntest.Following(querntest.Outcome{Attempts: 2})).Status)

	panicked := querntest.Run(t, count, func(context.Context, *worker.Job[int]) error { panic("oh") }, 0)
	require.ErrorContains(t, panicked.Err, "panic: oh")
	released := querntest.Run(t, count, func(ctx context.Context, job *worker.Job[int]) error {
		parents, _ := job.Parents(ctx)
		return worker.Release(time.Duration(parents[0].ID))
	}, 0, querntest.Parents(quern.Parent{ID: 7}))
	require.Equal(t, [2]int{7, 0}, [2]int{int(released.Delay), released.Attempts})
}

func TestADatabaseShowsWhatWasEnqueuedAndDrainsItWithoutWaiting(t *testing.T) {
	db := querntest.New(t)
	_, err := producer.New(db.DB).EnqueueMany(t.Context(), []quern.Task{count.New(1), count.New(2), count.New(1, quern.Delay(time.Hour), quern.OrderKey("k"))})
	require.NoError(t, err)
	require.Equal(t, []int{1, 2, 1}, querntest.Enqueued(db, count))

	register := func(w *worker.Worker) { worker.Handle(w, count, countUp, worker.Backoff(30*time.Second)) }
	db.Drain(register)
	require.Equal(t, []int{2, 1}, querntest.Enqueued(db, count))
	require.Equal(t, 2, db.SkipDelays())
	db.Drain(register)
	require.Empty(t, querntest.Enqueued(db, count))
	require.JSONEq(t, "2", string(querntest.Jobs(db, count, quern.Completed)[1].Result))
}
