package worker_test

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/worker"
)

const statusByID = "SELECT GROUP_CONCAT(status ORDER BY id SEPARATOR ' ') FROM task_queue"

func operate(t *testing.T, db *testdb.DB, verb func(*admin.Admin, context.Context, admin.Selection) (int64, error), ids ...int64) {
	t.Helper()
	_, err := verb(admin.New(db.DB.DB), t.Context(), admin.Selection{IDs: ids})
	require.NoError(t, err)
}

func waitsFor(t *testing.T, db *testdb.DB, id int64) string {
	t.Helper()
	got, err := admin.New(db.DB.DB).Job(t.Context(), id)
	require.NoError(t, err)
	return got.WaitsFor
}

// drain runs so many workers side by side until they stop by themselves.
func drain(t *testing.T, db *testdb.DB, workers int, handle func(context.Context, *job) error) {
	t.Helper()
	var all []*testWorker
	for range workers {
		all = append(all, newWorker(t, db, worker.Config{Drain: true, Queues: []string{"default", "other"}}).handle(handle).start())
	}
	for _, w := range all {
		require.NoError(t, w.wait())
	}
}

// crowd notes how many jobs of each group run at once, and when they start.
type crowd struct {
	mu        sync.Mutex
	now, most map[int]int
	order     map[int][]int
	starts    []time.Time
}

func newCrowd() *crowd {
	return &crowd{now: map[int]int{}, most: map[int]int{}, order: map[int][]int{}}
}

func (c *crowd) enter(group, number int) (leave func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.now[group]++
	c.most[group], c.order[group], c.starts = max(c.most[group], c.now[group]), append(c.order[group], number), append(c.starts, time.Now())
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.now[group]--
	}
}

func TestJobsOfAnOrderKeyRunOneAtATimeInOrderWhateverTheirQueuePriorityDelayAndRetries(t *testing.T) {
	t.Parallel()
	db, c := testdb.New(t), newCrowd()
	keys := []string{"e", "E", "é", "e ", "😀"}
	var tasks []quern.Task
	for n := range 150 {
		tasks = append(tasks, plain.New(n, quern.OrderKey(keys[n%5]), quern.Priority(uint32(1000-n)),
			quern.Queue([]string{"default", "other"}[n%2]), quern.Delay(time.Duration(n%7/6)*200*time.Millisecond)))
	}
	enqueue(t, db, tasks...)
	require.Equal(t, 5, db.Int("SELECT COUNT(DISTINCT gate) FROM task_queue"))
	for range 3 {
		newWorker(t, db, worker.Config{Queues: []string{"default", "other"}}).handle(func(_ context.Context, j *job) error {
			defer c.enter(j.Params%5, j.Params)()
			if time.Sleep(time.Millisecond); j.Params%11 == 0 && j.Attempts < 3 {
				return errors.New("again")
			}
			return nil
		}, worker.Backoff(0, 20*time.Millisecond)).start()
	}
	db.AwaitStatuses("completed 150")
	c.mu.Lock()
	defer c.mu.Unlock()
	for key := range keys {
		require.Equal(t, 1, c.most[key])
		require.True(t, slices.IsSorted(c.order[key]), "%v", c.order[key])
	}
}

func TestTheFollowersOfAFailedJobWaitVisiblyUntilItIsMended(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		mend func(*testing.T, *testdb.DB)
		want string
	}{
		"retried":         {func(t *testing.T, db *testdb.DB) { operate(t, db, (*admin.Admin).Retry, 1) }, "completed completed completed"},
		"cancelled":       {func(t *testing.T, db *testdb.DB) { operate(t, db, (*admin.Admin).Cancel, 1) }, "cancelled completed completed"},
		"deleted":         {func(t *testing.T, db *testdb.DB) { operate(t, db, (*admin.Admin).Delete, 1) }, "completed completed"},
		"deleted by hand": {func(_ *testing.T, db *testdb.DB) { db.Do("DELETE FROM task_queue WHERE id = 1") }, "completed completed"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := testdb.New(t)
			db.Do("INSERT INTO task_queue (params, order_key) VALUES (1, 'a'), (2, 'a'), (3, 'b')")
			drain(t, db, 1, func(_ context.Context, j *job) error {
				return worker.Permanent(map[int]error{1: assert.AnError}[j.Params])
			})
			require.Equal(t, "failed blocked completed", db.Text(statusByID))
			require.Equal(t, `the order key "a", held by job 1 (default, failed)`, waitsFor(t, db, 2))

			newWorker(t, db, worker.Config{}).handle(succeed).start().awaitLog("worker started")
			test.mend(t, db)
			db.Await(test.want, statusByID)
		})
	}
}

func TestAJobThatIsCancelledWhileItRunsKeepsItsKeyUntilItsHandlerCanHaveStopped(t *testing.T) {
	t.Parallel()
	db, g := testdb.New(t), newGate()
	enqueue(t, db, plain.New(1, quern.OrderKey("k")), plain.New(2, quern.OrderKey("k")))
	newWorker(t, db, worker.Config{}).handle(g.handle).start()
	testdb.Receive(t, g.started)
	operate(t, db, (*admin.Admin).Cancel, 1)
	operate(t, db, (*admin.Admin).Delete, 1)
	require.Equal(t, 2, testdb.Receive(t, g.started).Params)
	require.Len(t, g.ended, 1)
}

func TestALimitKeyFillsItsPlacesAndNoMoreAndSpendsNoAttempt(t *testing.T) {
	t.Parallel()
	db, g := testdb.New(t), newGate()
	var tasks []quern.Task
	for n := range 60 {
		tasks = append(tasks, plain.New(n, quern.LimitKey(fmt.Sprint(n%2), quern.Limits{Concurrency: 3 + 10*(n%2)})))
	}
	enqueue(t, db, append(tasks, plain.New(100, quern.LimitKey("0", quern.Limits{Concurrency: 3}), quern.Delay(100*time.Millisecond)))...)
	c := newCrowd()
	for range 3 {
		newWorker(t, db, worker.Config{}).handle(func(ctx context.Context, j *job) error {
			defer c.enter(j.Params%2, j.Params)()
			return g.handle(ctx, j)
		}).start()
	}
	db.AwaitStatuses("blocked 45\nprocessing 16")
	require.Contains(t, waitsFor(t, db, 59), `a place under the limit key "0", held by job 1 (default, processing), job 3`)
	testdb.Eventually(t, "16 starts", func() bool { return len(g.started) == 16 })
	g.open()
	db.Await("completed 61 61", "SELECT status, SUM(attempts), SUM(claims) FROM task_queue GROUP BY status")
	c.mu.Lock()
	defer c.mu.Unlock()
	require.Equal(t, map[int]int{0: 3, 1: 13}, c.most)
	db.Await("0 0", "SELECT COUNT(*), (SELECT COUNT(*) FROM task_wakeups) FROM task_holders")
}

func TestAJobThatWaitsForARetryHoldsNoPlaceUnderALimitKey(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	one := quern.LimitKey("k", quern.Limits{Concurrency: 1})
	enqueue(t, db, plain.New(1, one), plain.New(2, one), plain.New(3, one))
	w := newWorker(t, db, worker.Config{Drain: true})
	worker.HandleTx(w.Worker, plain, func(_ context.Context, _ *sqlx.Tx, j *job) error {
		return map[int]error{1: worker.Release(time.Hour)}[j.Params]
	})
	w.run()
	require.Equal(t, "delayed completed completed", db.Text(statusByID))
}

func TestAQueuesConcurrencyHoldsAcrossWorkersAndChangesAtRunTime(t *testing.T) {
	t.Parallel()
	db, g := testdb.New(t), newGate()
	set := func(n int) {
		_, err := admin.New(db.DB.DB).SetQueue(t.Context(), "default", admin.QueueChange{Concurrency: &n})
		require.NoError(t, err)
	}
	set(2)
	db.Fill(200, "params", "n")
	c := newCrowd()
	for range 3 {
		newWorker(t, db, worker.Config{}).handle(func(ctx context.Context, j *job) error {
			defer c.enter(0, 0)()
			return g.handle(ctx, j)
		}).start().awaitLog("worker started")
	}
	db.AwaitStatuses("pending 198\nprocessing 2")
	set(12)
	testdb.Eventually(t, "12 starts", func() bool { return len(g.started) == 12 })
	g.open()
	db.AwaitStatuses("completed 200")
	c.mu.Lock()
	defer c.mu.Unlock()
	require.Equal(t, 12, c.most[0])
}

func TestARateIsNeverExceededAcrossWorkers(t *testing.T) {
	t.Parallel()
	const jobs, every = 60, 25 * time.Millisecond
	for _, of := range []string{"queue", "key"} {
		t.Run(of, func(t *testing.T) {
			t.Parallel()
			db, c, task := testdb.New(t), newCrowd(), plain.New(0, quern.LimitKey("k", quern.Limits{Every: every}))
			if of == "queue" {
				_, err := admin.New(db.DB.DB).SetQueue(t.Context(), "default", admin.QueueChange{Every: new(every)})
				require.NoError(t, err)
				task = plain.New(0)
			}
			enqueue(t, db, slices.Repeat([]quern.Task{task}, jobs)...)
			start := time.Now()
			drain(t, db, 3, func(context.Context, *job) error {
				c.enter(0, 0)()
				return nil
			})
			require.Len(t, c.starts, jobs)
			for i, at := range c.starts {
				require.GreaterOrEqual(t, at.Sub(start), time.Duration(i-2)*every)
			}
		})
	}
}

func TestJobsOfARateDoNotPileUpWhileTheirQueueIsPaused(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do("INSERT INTO task_queue_settings (queue, paused) VALUES ('default', TRUE)")
	enqueue(t, db, slices.Repeat([]quern.Task{plain.New(0, quern.LimitKey("k", quern.Limits{Every: time.Second}))}, 3)...)
	newWorker(t, db, worker.Config{}).handle(succeed).start()
	db.Await("1", "SELECT COUNT(*) FROM task_gates, task_queue WHERE status = 'pending' AND wake_at > updated_at + INTERVAL 2 SECOND")
	db.AwaitStatuses("pending 1\nblocked 2")
	db.Do("DELETE FROM task_queue_settings")
	db.AwaitStatuses("completed 3")
	require.Greater(t, db.Int("SELECT TIMESTAMPDIFF(MICROSECOND, MIN(updated_at - INTERVAL duration_ms * 1000 MICROSECOND), MAX(updated_at)) FROM task_queue WHERE id < 3"), 500_000)
}

func TestAnOpenTransactionHoldsUpNoOtherJobOfItsKeys(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	newWorker(t, db, worker.Config{}).handle(succeed).start()
	parent := enqueue(t, db, plain.New(0, quern.Delay(300*time.Millisecond)))[0]
	tx := db.MustBegin()
	defer tx.Rollback()
	tasks := []quern.Task{plain.New(1, quern.OrderKey("k")), plain.New(2, quern.After(parent)), plain.New(3, quern.LimitKey("l", quern.Limits{Concurrency: 1}))}
	_, err := producer.New(db.DB.DB).In(tx).EnqueueMany(t.Context(), append(tasks, plain.New(4, quern.UniqueKey("u"))))
	require.NoError(t, err)

	enqueue(t, db, append(tasks, plain.New(5, quern.UniqueKey("v")), plain.New(6))...)
	db.AwaitStatuses("completed 6")
	require.NoError(t, tx.Commit())
	db.AwaitStatuses("completed 10")
}

func TestOnceRunsAJobThatOnlyWaitsToBeLetThrough(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do("INSERT INTO task_queue (params, order_key) VALUES (1, 'k'), (2, 'k')")
	for _, want := range []string{"^completed (blocked|pending)$", "^completed completed$"} {
		newWorker(t, db, worker.Config{Once: true}).handle(succeed).run()
		require.Regexp(t, want, db.Text(statusByID))
	}
}

func TestAnOrderedJobThatComesBackGoesAheadOfItsOwnChild(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	enqueue(t, db, plain.New(1, quern.OrderKey("k"), quern.Step("a")), plain.New(2, quern.OrderKey("k"), quern.AfterSteps("a")))
	operate(t, db, (*admin.Admin).Bury, 1)
	drain(t, db, 1, succeed)
	operate(t, db, (*admin.Admin).Retry, 1)
	drain(t, db, 1, succeed)
	db.AwaitStatuses("completed 2")
}

func TestARaisedRateDoesNotWaitOutTheOldOne(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do("INSERT INTO task_queue_settings (queue, start_every_us) VALUES ('default', 3600000000)")
	db.Fill(3, "params", "n")
	newWorker(t, db, worker.Config{}).handle(succeed).start()
	db.AwaitStatuses("pending 2\ncompleted 1")
	db.Do("UPDATE task_queue_settings SET start_every_us = 1000")
	db.AwaitStatuses("completed 3")
}

func TestALimitKeyKeepsItsOrderAcrossQueuesAmongManyKeys(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(340, "limit_key, max_running, queue", "IF(n <= 40, 0, n), 20, IF(n <= 30, 'a', 'b')")
	newWorker(t, db, worker.Config{}).handle(succeed).start()
	db.Await("20 20", "SELECT COUNT(*), MAX(id) FROM task_queue WHERE limit_key = '0' AND status = 'pending'")
}
