package worker_test

import (
	"context"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/worker"
)

// shortLease is short enough to wait for, and long enough for a busy test machine to renew.
const shortLease = 4 * time.Second

func TestAStoppingWorkerFinishesItsJobsAndTakesNoMore(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(5, "params", "n")
	g := newGate()
	w := newWorker(t, db, worker.Config{Concurrency: 2}).handle(g.handle).start()
	testdb.Receive(t, g.started)
	testdb.Receive(t, g.started)
	w.cancel()
	w.awaitLog("waiting for running jobs")
	g.open()
	w.stop()
	require.Equal(t, "pending 3\ncompleted 2", db.Text("SELECT status, COUNT(*) FROM task_queue GROUP BY status ORDER BY status"))
	require.Empty(t, g.ended)
}

func TestTheShutdownTimeoutHandsJobsBackWithoutSpendingAnAttempt(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(2, "params", "n")
	g := newGate()
	defer g.open()
	w := newWorker(t, db, worker.Config{ShutdownTimeout: 50 * time.Millisecond}).handle(func(ctx context.Context, j *job) error {
		if j.Params == 2 {
			ctx = context.Background() // this one never listens
		}
		return g.handle(ctx, j)
	}).start()
	testdb.Receive(t, g.started)
	testdb.Receive(t, g.started)
	w.stop()
	require.Equal(t, "pending 0 0 NULL", db.Text("SELECT DISTINCT status, attempts, rescues, last_error FROM task_queue"))
}

func TestEditsByHandToARunningJobStand(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(3, "params", "n")
	g := newGate()
	w := newWorker(t, db, worker.Config{}).handle(func(ctx context.Context, j *job) error {
		_ = g.handle(ctx, j)
		return nil // even a success must not count
	}).start()
	for range 3 {
		testdb.Receive(t, g.started)
	}
	db.Do("UPDATE task_queue SET status = 'cancelled' WHERE id = 1")
	db.Do("DELETE FROM task_queue WHERE id = 2")
	db.Do("UPDATE task_queue SET status = 'pending' WHERE id = 3")
	for range 3 {
		require.ErrorContains(t, testdb.Receive(t, g.ended), "no longer held")
	}
	require.Equal(t, int64(3), testdb.Receive(t, g.started).ID)
	w.awaitLog(`msg="job interrupted" job_id=3`)
	db.Do("INSERT INTO task_queue (params) VALUES ('\"its result comes after the stale one\"')")
	db.AwaitStatuses("processing 1\ncancelled 1\nfailed 1")
	g.open()
	db.Await("cancelled 0 1\ncompleted 1 2", "SELECT status, attempts, claims FROM task_queue WHERE id <= 3 ORDER BY id")
}

func TestJobsOfADeadWorkerAreRescuedWithoutSpendingAnAttempt(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do(`INSERT INTO task_workers (id, host, pid, version, queues, kinds, slots, lease_ms, started_at, heartbeat_at) VALUES
		(1, 'dead', 1, '', '[]', '[]', 1, 1000, UTC_TIMESTAMP(6), UTC_TIMESTAMP(6)),
		(2, 'alive', 1, '', '[]', '[]', 1, 3600000, UTC_TIMESTAMP(6), UTC_TIMESTAMP(6))`)
	db.Do(`INSERT INTO task_queue (status, worker_id, timeout_seconds, kind) VALUES
		('processing', 1, 3600, 'default'), ('processing', 1, 0, 'other'), ('processing', 2, 1, 'default'),
		('processing', 0, 1, 'default'), ('processing', 0, 0, 'default')`)
	newWorker(t, db, worker.Config{Lease: shortLease}).handle(succeed).start()
	db.Await("completed 1 1\npending 0 1\nprocessing 0 0\ncompleted 1 1\nprocessing 0 0", "SELECT status, attempts, rescues FROM task_queue ORDER BY id")

	db.Do("UPDATE task_queue SET updated_at = updated_at - INTERVAL 30 MINUTE WHERE id = 5")
	db.Await("completed", "SELECT status FROM task_queue WHERE id = 5")
}

func TestASuspectRunsAloneAndFailsAfterFiveRescues(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(60, "params, rescues, on_failure", "n, CASE n WHEN 20 THEN 2 WHEN 21 THEN 4 WHEN 40 THEN 5 ELSE 1 END, 'report'")
	var company atomic.Int32
	newWorker(t, db, worker.Config{Drain: true}).handle(func(_ context.Context, j *job) error {
		time.Sleep(10 * time.Millisecond)
		if j.Params == 20 || j.Params == 21 {
			company.Add(int32(db.Int("SELECT COUNT(*) FROM task_queue WHERE status = 'processing'")))
		}
		return nil
	}).run()
	require.Equal(t, int32(2), company.Load())
	db.AwaitStatuses("pending 1\ncompleted 59\nfailed 1")
	require.Regexp(t, "^40 0 rescued 5 times", db.Text("SELECT params, attempts, last_error FROM task_queue WHERE status = 'failed'"))
}

func TestASuspectDoesNotIdleAWorkerThatHasALongJob(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(10, "params, rescues", "n, IF(n = 2, 2, 0)")
	g := newGate()
	newWorker(t, db, worker.Config{Lease: shortLease}).handle(func(ctx context.Context, j *job) error {
		if j.Params == 1 {
			return g.handle(ctx, j)
		}
		return nil
	}).start()
	db.AwaitStatuses("pending 1\nprocessing 1\ncompleted 8")
	g.open()
	db.AwaitStatuses("completed 10")
}

func TestFinishedJobsArePrunedAfterTheirQueuesRetention(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do("INSERT INTO task_queue_settings (queue, keep_seconds, keep_failed_seconds) VALUES ('brief', 0, 3600)")
	db.Fill(4500, "status, updated_at", "'completed', UTC_TIMESTAMP() - INTERVAL 8 DAY")
	for _, queue := range []string{"default", "brief"} {
		for _, status := range []string{"completed", "cancelled", "failed", "buried", "blocked"} {
			for _, days := range []int{0, 6, 8} {
				db.Do("INSERT INTO task_queue (queue, status, params, updated_at) VALUES (?, ?, ?, UTC_TIMESTAMP() - INTERVAL ? DAY)", queue, status, days, days)
			}
		}
	}
	db.Do("INSERT INTO task_errors SELECT id, 1, 1, '', updated_at, 'e' FROM task_queue UNION ALL SELECT 999999, 1, 1, '', NOW(), 'deleted by hand'")
	newWorker(t, db, worker.Config{Lease: shortLease}).handle(succeed).start()
	db.Await(strings.Join([]string{
		"brief blocked 0,6,8", "brief failed 0", "brief buried 0",
		"default blocked 0,6,8", "default completed 0,6", "default cancelled 0,6", "default failed 0,6,8", "default buried 0,6,8",
	}, "\n"), "SELECT queue, status, GROUP_CONCAT(params ORDER BY id) FROM task_queue GROUP BY queue, status ORDER BY queue, status")
	db.Await("18", "SELECT COUNT(*) FROM task_errors")
}

func TestRunReturnsAMistakeWithItsCure(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	old := testdb.New(t)
	old.Do("DELETE FROM task_migrations WHERE version_id > 1")
	for want, dsn := range map[string]string{
		`task_queue does not exist: run "quern migrate"`: testdb.Empty(t).DSN,
		"it is at version 1":                             old.DSN,
		"check the user and password":                    strings.Replace(db.User("ALL"), "p@ss", "wrong", 1),
		"the database does not exist":                    db.DSN + "_missing",
		"refused an option of the DSN":                   db.DSN + "?sslmode=disable",
		"lacks a privilege":                              db.User("SELECT"),
	} {
		require.ErrorContains(t, newWorker(t, db, worker.Config{DSN: dsn}).handle(succeed).start().wait(), want)
	}

	w := newWorker(t, db, worker.Config{}).handle(succeed).start()
	w.awaitLog("worker started")
	db.Do("DROP TABLE task_queue")
	require.ErrorIs(t, w.wait(), quern.ErrSchema)
}

func TestMistakesInTheSetUpAreNamed(t *testing.T) {
	t.Parallel()
	const dsn = "root@unix(/nonexistent)/db"
	for want, config := range map[string]worker.Config{
		"set Config.DSN":    {},
		"concurrency is -1": {DSN: dsn, Concurrency: -1},
		"the lease is 25ns": {DSN: dsn, Lease: 25},
		"the name is empty": {DSN: dsn, Queues: []string{""}},
	} {
		_, err := worker.New(config)
		require.ErrorContains(t, err, want)
	}
	db := &testdb.DB{DSN: dsn}
	require.ErrorContains(t, newWorker(t, db, worker.Config{}).start().wait(), "no handlers")
	require.ErrorContains(t, newWorker(t, db, worker.Config{}).handle(succeed).handle(succeed).start().wait(), "two handlers")

	waiting := newWorker(t, db, worker.Config{}).handle(succeed).start()
	waiting.awaitLog("cannot reach the server")
	waiting.stop()
}

func TestTheShutdownTimeoutSparesAWorkerThatStopsByItself(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(1, "params", "n")
	newWorker(t, db, worker.Config{Once: true, ShutdownTimeout: time.Millisecond}).handle(func(ctx context.Context, _ *job) error {
		time.Sleep(100 * time.Millisecond)
		return ctx.Err()
	}).run()
	db.AwaitStatuses("completed 1")
}

func TestAPortThatNeverAnswersIsReported(t *testing.T) {
	t.Parallel()
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(t, err)
	defer silent.Close()
	db := &testdb.DB{DSN: "root@tcp(" + silent.Addr().String() + ")/db?timeout=100ms"}
	newWorker(t, db, worker.Config{}).handle(succeed).start().awaitLog("nothing answered as MySQL within 100ms")
}
