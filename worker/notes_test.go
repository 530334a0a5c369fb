package worker_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/worker"
)

func TestTheNextAttemptResumesFromTheCheckpointAndOnlyTheLastStoresItsResult(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	id := enqueue(t, db, plain.New(0))[0]
	newWorker(t, db, worker.Config{}).handle(func(ctx context.Context, j *job) error {
		var steps []string
		found, err := j.Checkpoint(ctx, &steps)
		assert.Equal(t, j.Attempts > 1, found)
		steps = append(steps, "é<😀")
		j.Progress(ctx, int64(len(steps)), 3)
		if err = errors.Join(err, j.SaveCheckpoint(ctx, steps), j.SetResult(ctx, len(steps))); err != nil || len(steps) == 3 {
			assert.Equal(t, "NULL", db.Text("SELECT result FROM task_progress"))
			return err
		}
		return errors.New("not yet")
	}, worker.Backoff(0)).start()

	got, err := admin.New(db.Open("charset=latin1").DB).Wait(t.Context(), id)
	require.NoError(t, err)
	require.Equal(t, quern.Completed, got.Status)
	require.Equal(t, `3 ["é<😀","é<😀","é<😀"]`, string(got.Result)+" "+string(got.Checkpoint))
	require.Equal(t, &quern.Progress{Done: 3, Total: 3}, got.Progress)
	require.Len(t, got.Errors, 2)
}

func TestARunningJobShowsItsWorkerItsProgressAndTheTimeSinceItsTouch(t *testing.T) {
	t.Parallel()
	db, g := testdb.New(t), newGate()
	id := enqueue(t, db, plain.New(0))[0]
	newWorker(t, db, worker.Config{}).handle(g.handle).start()
	j := testdb.Receive(t, g.started)
	db.Do("UPDATE task_queue SET updated_at = updated_at - INTERVAL 20 MINUTE")
	show := func() admin.JobDetail {
		got, err := admin.New(db.DB.DB).Job(t.Context(), id)
		require.NoError(t, err)
		return got
	}
	require.InDelta(t, 600, *show().SecondsLeft, 100)

	j.Progress(t.Context(), 5, 9)
	require.NoError(t, j.Touch(t.Context()))
	db.Await("5 9 1", "SELECT done, total, touched_at IS NOT NULL FROM task_progress")
	require.InDelta(t, 1800, *show().SecondsLeft, 100)
	require.Equal(t, "live", show().Worker.State)
}

func TestAnAttemptThatHasLostItsJobWritesNoNotes(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	enqueue(t, db, plain.New(0))
	newWorker(t, db, worker.Config{Once: true}).handle(func(ctx context.Context, j *job) error {
		db.Do("UPDATE task_queue SET status = 'cancelled'")
		assert.Error(t, j.SaveCheckpoint(ctx, 1))
		j.Progress(ctx, 1, 1)
		return j.SetResult(ctx, 1)
	}).run()
	require.Equal(t, "cancelled 0", db.Text("SELECT status, (SELECT COUNT(*) FROM task_progress) FROM task_queue"))
}

func TestATransactionalHandlerStoresAResultButNoCheckpoint(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	enqueue(t, db, plain.New(1), plain.New(2), plain.New(3), plain.New(4))
	w := newWorker(t, db, worker.Config{Drain: true})
	worker.HandleTx(w.Worker, plain, func(ctx context.Context, _ *sqlx.Tx, j *job) error {
		if j.Params == 2 {
			return j.SaveCheckpoint(ctx, 1)
		}
		return j.SetResult(ctx, map[int]any{1: "done", 3: strings.Repeat("x", 1<<20), 4: t.Run}[j.Params])
	})
	w.run()
	require.Regexp(t, `^completed "done"\nfailed a HandleTx.*\nfailed .*over the limit of 1 MiB.*\nfailed .*cannot be encoded as JSON$`,
		db.Text("SELECT status, IFNULL(result, last_error) FROM task_queue LEFT JOIN task_progress ON job_id = id ORDER BY id"))
}

func TestARestartLetsRunningJobsOutlastTheShutdownTimeoutAndTakesNoMore(t *testing.T) {
	t.Parallel()
	db, g := testdb.New(t), newGate()
	enqueue(t, db, plain.New(1))
	w := newWorker(t, db, worker.Config{ShutdownTimeout: time.Nanosecond}).handle(g.handle).start()
	other := newWorker(t, db, worker.Config{Queues: []string{"other"}}).handle(succeed).start()
	testdb.Receive(t, g.started)
	other.awaitLog("worker started")

	asked, err := admin.New(db.DB.DB).RestartWorkers(t.Context(), "default")
	require.NoError(t, err)
	require.Len(t, asked, 1)
	w.awaitLog("waiting for running jobs")
	enqueue(t, db, plain.New(2))
	db.Await("1", "SELECT busy FROM task_workers WHERE restart")
	g.open()
	require.NoError(t, w.wait())
	db.AwaitStatuses("pending 1\ncompleted 1")
	require.Equal(t, `["other"] 0`, db.Text("SELECT queues, restart FROM task_workers"))
	require.Equal(t, "60 1\n3600 1", db.Text("SELECT span, completed FROM task_history ORDER BY span"))
}
