package worker_test

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/worker"
)

func TestJobsRunInOrderOfPriorityThenID(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(300, "params, priority", "n, (n * 7919) % 10 * 400000000")
	var ran ledger
	newWorker(t, db, worker.Config{Drain: true, Concurrency: 1}).handle(ran.handle).run()

	var want []int
	require.NoError(t, db.Select(&want, "SELECT params FROM task_queue ORDER BY priority, id"))
	require.Equal(t, want, ran.seen())
}

func TestJobsThatAppearBehindThoseTakenAreFound(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	late := db.MustBegin()
	late.MustExec("INSERT INTO task_queue () VALUES ()")
	db.Fill(100, "params", "n")
	newWorker(t, db, worker.Config{}).handle(succeed).start()
	db.AwaitStatuses("completed 100")

	require.NoError(t, late.Commit())
	db.Do("INSERT INTO task_queue (priority) VALUES (0)")
	db.Do("UPDATE task_queue SET status = 'pending' WHERE id = 5")
	db.Await("103", "SELECT SUM(attempts) FROM task_queue WHERE status = 'completed'")
}

func TestAJobNeverRunsBeforeItIsDue(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	newWorker(t, db, worker.Config{}).handle(succeed).start()
	enqueue(t, db, plain.New(1, quern.Delay(300*time.Millisecond)), plain.New(2, quern.Delay(time.Hour)))
	db.Client(`SET time_zone = '+08:00';
		INSERT INTO task_queue (params, delay_seconds) VALUES (3, 1);
		INSERT INTO task_queue (params, delay_seconds, status) VALUES (4, 1, 'pending'), (5, 3600, 'pending');
		INSERT INTO task_queue (params, delay_seconds, queue) VALUES (6, 1, 'unserved')`)
	db.AwaitStatuses("pending 1\ndelayed 2\ncompleted 3")
	require.Equal(t, "1\n3\n4", db.Text("SELECT params FROM task_queue WHERE status = 'completed' AND updated_at >= available_at ORDER BY id"))
}

func TestAWorkerServesItsHandlersQueuesAndItsKindsInDefault(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(3000, "kind", "'unknown'")
	db.Do("INSERT INTO task_queue (queue, kind) VALUES ('mail', 'send'), ('default', 'send'), ('Mail', 'send'), ('mail', 'Send'), ('other', 'send')")
	w := newWorker(t, db, worker.Config{Drain: true})
	worker.Handle(w.Worker, quern.Define[int]("send", quern.Queue("mail")), succeed)
	w.run()
	require.Equal(t, "mail send completed\ndefault send completed", db.Text(
		"SELECT queue, kind, status FROM task_queue WHERE claims > 0 OR updated_at <> created_at ORDER BY id"))
}

// runTwoQueues returns the order in which the jobs of the queues a (1) and b (2) run, when they are not very short.
func runTwoQueues(t *testing.T, queues []string) []int {
	t.Helper()
	db := testdb.New(t)
	db.Fill(20, "queue, params", "IF(n <= 10, 'b', 'a'), IF(n <= 10, 2, 1)")
	db.Do("INSERT INTO task_queue (kind, params) VALUES ('a', 3)")
	var ran ledger
	w := newWorker(t, db, worker.Config{Drain: true, Concurrency: 1, Queues: queues})
	for _, name := range []string{"a", "b"} {
		worker.Handle(w.Worker, quern.Define[int](name, quern.Queue(name)), func(ctx context.Context, j *job) error {
			time.Sleep(10 * time.Millisecond)
			return ran.handle(ctx, j)
		})
	}
	w.run()
	return ran.seen()
}

func TestQueuesTakeTurns(t *testing.T) {
	t.Parallel()
	require.Equal(t, slices.Concat([]int{1, 2, 3}, slices.Repeat([]int{1, 2}, 9)), runTwoQueues(t, nil))
}

func TestListedQueuesAreServedStrictlyInOrder(t *testing.T) {
	t.Parallel()
	require.Equal(t, slices.Concat(slices.Repeat([]int{2}, 10), slices.Repeat([]int{1}, 10)), runTwoQueues(t, []string{"b", "a", "b"}))
}

func TestAWorkerTakesNoMoreThanItIsAboutToRun(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(25, "params", "n")
	g := newGate()
	for range 2 {
		newWorker(t, db, worker.Config{Concurrency: 10}).handle(g.handle).start()
	}
	for range 20 {
		testdb.Receive(t, g.started)
	}
	require.Equal(t, "10\n10", db.Text("SELECT COUNT(*) FROM task_queue WHERE status = 'processing' GROUP BY worker_id"))
	require.Equal(t, 20, db.Int("SELECT SUM(claims) FROM task_queue"))
}

func TestJobsClaimedAheadAreHandedBackWhenHandlersTurnSlow(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(3200, "params", "n")
	g := newGate()
	newWorker(t, db, worker.Config{Concurrency: 5}).handle(func(ctx context.Context, j *job) error {
		if j.Params <= 3000 {
			return nil
		}
		return g.handle(ctx, j)
	}).start()
	for range 5 {
		testdb.Receive(t, g.started)
	}
	db.AwaitStatuses("pending 195\nprocessing 5\ncompleted 3000")
	require.Zero(t, db.Int("SELECT SUM(attempts + rescues) FROM task_queue WHERE status = 'pending'"))
	// The rows of one claim, and so of one result, share their time.
	require.Less(t, db.Int("SELECT COUNT(DISTINCT updated_at) FROM task_queue"), 3000/5/2, "nothing was claimed ahead")
}

func TestHeldParamsAreBoundedWhateverTheSlots(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(24, "params", "REPEAT('x', 4 * 1024 * 1024)")
	started, proceed := make(chan struct{}, 24), make(chan struct{})
	var running, most atomic.Int32
	w := newWorker(t, db, worker.Config{Drain: true, Concurrency: 100})
	worker.Handle(w.Worker, plain.Raw(), func(_ context.Context, j *worker.Job[quern.Raw]) error {
		most.Store(max(most.Load(), running.Add(1)))
		defer running.Add(-1)
		started <- struct{}{}
		<-proceed
		if strings.Count(string(j.Params), "x") != quern.MaxParamsBytes {
			return worker.Bury("changed")
		}
		return nil
	})
	w.start()
	for range 16 {
		testdb.Receive(t, started)
	}
	db.AwaitStatuses("pending 8\nprocessing 16")
	close(proceed)
	require.NoError(t, w.wait())
	db.AwaitStatuses("completed 24")
	require.LessOrEqual(t, most.Load(), int32(16))
}

func TestAPausedQueueWaitsUntilItIsResumed(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do("INSERT INTO task_queue_settings (queue, paused, resume_at) VALUES ('a', TRUE, NULL), ('b', TRUE, UTC_TIMESTAMP(6) + INTERVAL 1 SECOND)")
	db.Do("INSERT INTO task_queue (queue, kind) VALUES ('a', 'default'), ('b', 'default')")
	newWorker(t, db, worker.Config{Queues: []string{"a"}, Drain: true}).handle(succeed).run()

	newWorker(t, db, worker.Config{Queues: []string{"a", "b"}}).handle(succeed).start()
	db.Await("a pending 0\nb completed 1",
		"SELECT queue, status, updated_at >= resume_at IS TRUE FROM task_queue JOIN task_queue_settings USING (queue) ORDER BY id")
	db.Do("UPDATE task_queue_settings SET paused = FALSE")
	db.AwaitStatuses("completed 2")
}

func TestMaxJobsAndOnceRunJustSoMany(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	newWorker(t, db, worker.Config{Once: true}).handle(succeed).run()
	db.Fill(500, "params", "n")
	newWorker(t, db, worker.Config{Once: true}).handle(succeed).run()
	newWorker(t, db, worker.Config{MaxJobs: 333}).handle(succeed).run()
	db.AwaitStatuses("pending 166\ncompleted 334")
}

func TestALockedRowInTheFirstQueueDoesNotStarveTheSecond(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(21, "queue, kind", "IF(n = 1, 'a', 'b'), 'default'")
	tx := db.MustBegin()
	tx.MustExec("SELECT id FROM task_queue WHERE id = 1 FOR UPDATE")
	newWorker(t, db, worker.Config{Queues: []string{"a", "b"}}).handle(succeed).start()
	db.AwaitStatuses("pending 1\ncompleted 20")
	require.NoError(t, tx.Rollback())
	db.AwaitStatuses("completed 21")
}
