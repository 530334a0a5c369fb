package worker_test

import (
	"context"
	"fmt"
	"slices"
	"strconv"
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

// sum stores its params plus the results of its parents.
func sum(ctx context.Context, j *job) error {
	parents, err := j.Parents(ctx)
	if err != nil {
		return err
	}
	for _, parent := range parents {
		n, err := strconv.Atoi(string(parent.Result))
		if err != nil {
			return worker.Permanent(err)
		}
		j.Params += n
	}
	return j.SetResult(ctx, j.Params)
}

// failNegative fails the jobs whose params are below 0.
func failNegative(_ context.Context, j *job) error {
	if j.Params < 0 {
		return worker.Permanent(assert.AnError)
	}
	return nil
}

func TestAWideGraphRunsInOrderAndChildrenReadTheResultsOfTheirParents(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	const width = 2500 // more than one round of the admitter
	tasks, middle := []quern.Task{plain.New(1, quern.Step("root"))}, []string{}
	for i := range width {
		middle = append(middle, fmt.Sprint(i))
		tasks = append(tasks, plain.New(1, quern.Step(middle[i]), quern.AfterSteps("root")))
	}
	ids := enqueue(t, db, append(tasks, plain.New(0, quern.AfterSteps(middle...), quern.OrderKey("k"), quern.Delay(time.Millisecond)))...)
	drain(t, db, 2, sum)
	require.Equal(t, 2*width, db.Int("SELECT result FROM task_progress WHERE job_id = ?", ids[width+1]))
}

func TestAParentIsKeptForItsChildWhateverTheRetention(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do("INSERT INTO task_queue_settings (queue, keep_seconds) VALUES ('default', 0)")
	ids := enqueue(t, db, plain.New(5, quern.Step("a")), plain.New(6), plain.New(7), plain.New(1, quern.AfterSteps("a"), quern.Queue("later")))
	tx := db.MustBegin()
	defer tx.Rollback()
	_, err := producer.New(db.DB.DB).In(tx).Enqueue(t.Context(), plain.New(1, quern.After(ids[1]), quern.Queue("later")))
	require.NoError(t, err)
	newWorker(t, db, worker.Config{Lease: 4 * time.Second}).handle(sum).start()
	db.Await("completed completed pending", statusByID)

	require.NoError(t, tx.Commit())
	newWorker(t, db, worker.Config{Queues: []string{"later"}}).handle(sum).start()
	db.Await("6\n7", "SELECT result FROM task_progress ORDER BY job_id")
}

func TestChildrenWaitForAFailedParentAndGoTheWayItGoes(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		verb func(*admin.Admin, context.Context, admin.Selection) (int64, error)
		want string
	}{
		"retried":   {(*admin.Admin).Retry, "completed completed completed"},
		"cancelled": {(*admin.Admin).Cancel, "cancelled cancelled cancelled"},
		"deleted":   {(*admin.Admin).Delete, "cancelled cancelled"},
		"by hand":   {nil, "cancelled cancelled"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			db := testdb.New(t)
			enqueue(t, db, plain.New(-1, quern.Step("a")), plain.New(2, quern.Step("b"), quern.AfterSteps("a")), plain.New(3, quern.AfterSteps("b")))
			drain(t, db, 1, failNegative)
			require.Equal(t, "failed blocked blocked", db.Text(statusByID))
			require.Equal(t, "job 1 (default, failed)", waitsFor(t, db, 2))

			if test.verb == nil {
				db.Do("DELETE FROM task_queue WHERE id = 1")
			} else {
				operate(t, db, test.verb, 1)
			}
			w := newWorker(t, db, worker.Config{Drain: true})
			worker.HandleTx(w.Worker, plain, func(context.Context, *sqlx.Tx, *job) error { return nil })
			w.run()
			require.Equal(t, test.want, db.Text(statusByID))
			if name != "retried" {
				require.Equal(t, "job 2, which it waited for, was cancelled or deleted", db.Text("SELECT last_error FROM task_queue WHERE id = 3"))
			}
		})
	}
}

func TestADebounceDuringARunIsFollowedByOneMoreRunAfterIt(t *testing.T) {
	t.Parallel()
	db, g := testdb.New(t), newGate()
	debounced := func(n int) int64 {
		return enqueue(t, db, plain.New(n, quern.UniqueKey("k"), quern.Debounce(time.Millisecond)))[0]
	}
	first := debounced(1)
	newWorker(t, db, worker.Config{}).handle(g.handle).start()
	testdb.Receive(t, g.started)
	second := debounced(2)
	require.NotEqual(t, first, second)
	require.Equal(t, second, debounced(3))
	db.Await("1 processing\n0 blocked", "SELECT awaited, status FROM task_queue ORDER BY id")
	g.open()
	require.Equal(t, 3, testdb.Receive(t, g.started).Params)
	db.AwaitStatuses("completed 2")
}

var batchEnd = quern.Define[producer.BatchEnd]("end", quern.Queue("ends"))

func enqueueBatch(t *testing.T, db *testdb.DB, open bool, tasks ...quern.Task) int64 {
	t.Helper()
	batch, err := producer.New(db.DB.DB).EnqueueBatch(t.Context(), producer.Batch{
		Name: "b", Open: open, OnFinish: new(batchEnd.New(producer.BatchEnd{})), OnSuccess: new(batchEnd.Raw().New(nil)),
	}, producer.Tasks(tasks...))
	require.NoError(t, err)
	require.Equal(t, len(tasks), batch.Jobs)
	return batch.ID
}

const (
	followUps = statusByID + " WHERE kind = 'end'"
	summary   = "SELECT status, jobs, unfinished, completed, failed, cancelled FROM task_batch_summary"
)

func TestABatchKeepsItsCountsThroughFailureRetryAndPruning(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	a := admin.New(db.DB.DB)
	id := enqueueBatch(t, db, false, slices.Concat(slices.Repeat([]quern.Task{plain.New(1)}, 3000), []quern.Task{plain.New(-1), plain.New(1), plain.New(-1)})...)
	require.Equal(t, "running 3003 3003 0 0 0", db.Text(summary))
	require.Equal(t, fmt.Sprintf(`{"batch_id":%d}`, id), db.Text("SELECT DISTINCT params FROM task_queue WHERE kind = 'end'"))
	drain(t, db, 2, failNegative)
	require.Equal(t, "failed 3003 0 3001 2 0", db.Text(summary))
	require.Equal(t, "pending blocked", db.Text(followUps))
	require.Equal(t, "batch 1 (b, failed)", waitsFor(t, db, 3005))

	db.Do("INSERT INTO task_queue_settings (queue, keep_seconds) VALUES ('default', 0)")
	newWorker(t, db, worker.Config{Lease: 4 * time.Second}).handle(succeed).start()
	db.Await("4", "SELECT COUNT(*) FROM task_queue")
	retried, err := a.RetryBatch(t.Context(), id)
	require.NoError(t, err)
	require.EqualValues(t, 2, retried)
	db.Await("pending pending", statusByID)
	batch, err := a.WaitBatch(t.Context(), id)
	require.NoError(t, err)
	require.Equal(t, "succeeded 3003 3003", fmt.Sprint(batch.Status, " ", batch.Jobs, batch.Completed))
}

func TestARunningJobAddsToItsBatchButNothingJoinsOneThatHasFinished(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	p := producer.New(db.DB.DB)
	id := enqueueBatch(t, db, false, plain.New(4))
	drain(t, db, 2, func(ctx context.Context, j *job) (err error) {
		assert.Equal(t, "blocked blocked", db.Text(followUps))
		if child := plain.New(j.Params-1, quern.InBatch(j.BatchID)); j.Params > 0 {
			_, err = p.EnqueueMany(ctx, []quern.Task{child, child})
		}
		return err
	})
	require.Equal(t, "succeeded 31 0 31 0 0", db.Text(summary))
	require.Equal(t, "pending pending", db.Text(followUps))
	page, err := admin.New(db.DB.DB).Jobs(t.Context(), admin.Filter{BatchID: id}, 100, "")
	require.NoError(t, err)
	require.Len(t, page.Jobs, 31)

	_, err = p.Enqueue(t.Context(), plain.New(0, quern.InBatch(id)))
	require.ErrorIs(t, err, quern.ErrInvalid)
	require.ErrorContains(t, err, "has finished")
}

func TestABatchDoesNotFinishWhileItIsOpenOrATransactionIsAddingToIt(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	id := enqueueBatch(t, db, true)
	drain(t, db, 1, succeed)
	require.Equal(t, "open 0 0 0 0 0", db.Text(summary))
	require.NoError(t, admin.New(db.DB.DB).SealBatch(t.Context(), id))

	tx := db.MustBegin()
	defer tx.Rollback()
	_, err := producer.New(db.DB.DB).In(tx).Enqueue(t.Context(), plain.New(1, quern.InBatch(id)))
	require.NoError(t, err)
	drain(t, db, 1, succeed)
	require.Equal(t, "blocked blocked", db.Text(followUps))
	require.NoError(t, tx.Commit())
	drain(t, db, 1, succeed)
	require.Equal(t, "succeeded 1 0 1 0 0", db.Text(summary))
}

func TestCancellingABatchRunsOneFollowUpAndCancelsTheOther(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	id := enqueueBatch(t, db, true, plain.New(1), plain.New(-1), plain.New(1, quern.Delay(time.Hour)), plain.New(1, quern.Delay(time.Hour)))
	drain(t, db, 1, failNegative)
	operate(t, db, (*admin.Admin).Delete, 4)
	cancelled, err := admin.New(db.DB.DB).CancelBatch(t.Context(), id)
	require.NoError(t, err)
	require.EqualValues(t, 2, cancelled)
	drain(t, db, 1, succeed)
	require.Equal(t, "cancelled 4 0 1 0 3", db.Text(summary))
	require.Equal(t, "pending cancelled", db.Text(followUps))
}

func TestADebouncedRunThatFailsIsNotRetriedWithItsOldParams(t *testing.T) {
	t.Parallel()
	db, seen := testdb.New(t), new(ledger)
	task := func(n int) quern.Task { return plain.New(n, quern.UniqueKey("k"), quern.Debounce(time.Microsecond)) }
	enqueue(t, db, task(1))
	newWorker(t, db, worker.Config{Drain: true}).handle(func(ctx context.Context, j *job) error {
		if _ = seen.handle(ctx, j); j.Params == 2 {
			return nil
		}
		enqueue(t, db, task(2))
		return worker.RetryAfter(50*time.Second, nil)
	}).run()
	require.Equal(t, []int{1, 2}, seen.seen())
	require.Equal(t, "cancelled completed", db.Text(statusByID))
}

func TestAnOpenBatchThatIsCancelledDoesNotSucceedAndItsCompletedJobsOutlastADelete(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	a, id := admin.New(db.DB.DB), enqueueBatch(t, db, true, plain.New(1))
	drain(t, db, 1, succeed)
	_, err := a.Delete(t.Context(), admin.Selection{IDs: []int64{1}})
	require.ErrorContains(t, err, "a batch that has yet to end")
	_, err = a.CancelBatch(t.Context(), id)
	require.NoError(t, err)
	drain(t, db, 1, succeed)
	require.Equal(t, "cancelled 1 0 1 0 0", db.Text(summary))
	require.Equal(t, "pending cancelled", db.Text(followUps))
}
