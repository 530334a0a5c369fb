package producer_test

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/producer"
)

var keyed = quern.Define[int]("keyed")

func enqueueOne(t *testing.T, p *producer.Producer, task quern.Task) int64 {
	t.Helper()
	id, err := p.Enqueue(t.Context(), task)
	require.NoError(t, err)
	return id
}

func TestAUniqueKeyIsExactAndBelongsToItsKind(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	p := producer.New(db.Open("charset=latin1&clientFoundRows=true&autocommit=0").DB)
	tasks := []quern.Task{quern.Define[int]("Keyed").New(0, quern.UniqueKey("e"))}
	for i, key := range []string{"e", "E", "é", "e ", "e\x00", "😀", "😁", "e"} {
		tasks = append(tasks, keyed.New(i, quern.UniqueKey(key)))
	}
	for range 2 {
		ids, err := p.EnqueueMany(t.Context(), tasks)
		require.NoError(t, err)
		require.Equal(t, []int64{1, 2, 3, 4, 5, 6, 7, 8, 2}, ids)
	}
	added, err := p.EnqueueSeq(t.Context(), producer.Tasks(append(tasks, keyed.New(9))...))
	require.NoError(t, err)
	require.Equal(t, 1, added)
	require.Equal(t, "0", db.Text("SELECT params FROM task_queue WHERE id = 2"))
}

func TestAUniqueKeyIsFreeOnceItsJobHasEndedUnlessItIsHeldAndTheJobCompleted(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	p := producer.New(db.DB.DB)
	for _, status := range append(quern.Statuses(), "deleted") {
		for _, hold := range []time.Duration{0, time.Microsecond, time.Hour} {
			task := keyed.New(0, quern.UniqueKey(fmt.Sprint(status, hold)), quern.UniqueFor(hold))
			first := enqueueOne(t, p, task)
			if status == "deleted" {
				db.Do("DELETE FROM task_queue WHERE id = ?", first)
			} else {
				db.Do("UPDATE task_queue SET status = ? WHERE id = ?", status, first)
			}
			held := !status.Finished() && status != "deleted" || status == quern.Completed && hold == time.Hour
			require.Equal(t, held, enqueueOne(t, p, task) == first, "%s, held for %s", status, hold)
		}
	}
	db.Do("UPDATE task_queue SET status = 'completed', updated_at = '2020-01-01', unique_until = IF(unique_key = 'completed1h0m0s', unique_until, NULL)")
	_, err := admin.New(db.DB.DB).Prune(t.Context(), nil)
	require.NoError(t, err)
	require.Equal(t, "completed1h0m0s 1", db.Text("SELECT unique_key, (SELECT COUNT(*) FROM task_keys) FROM task_queue"))
}

func TestTwentySessionsRaceForOneKeyAndTheWinnerRollsBack(t *testing.T) {
	t.Parallel()
	for _, inTx := range []bool{false, true} {
		db := testdb.New(t)
		task := keyed.New(0, quern.UniqueKey("k"))
		winner := db.MustBegin()
		enqueueOne(t, producer.New(db.DB.DB).In(winner), task)

		ids := make(chan int64, 20)
		var racers sync.WaitGroup
		for range cap(ids) {
			racers.Go(func() {
				p, commit := producer.New(db.DB.DB), func() error { return nil }
				if inTx {
					tx := db.MustBegin()
					defer tx.Rollback()
					p, commit = p.In(tx), tx.Commit
				}
				id, err := p.Enqueue(t.Context(), task)
				if inTx && err != nil && assert.ErrorIs(t, err, &mysql.MySQLError{Number: 1213}) {
					return
				}
				assert.NoError(t, err)
				assert.NoError(t, commit())
				ids <- id
			})
		}
		db.Await("20", "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND TRIM(info) LIKE 'INSERT INTO task_keys%'")
		require.NoError(t, winner.Rollback())
		racers.Wait()
		close(ids)
		require.NotEmpty(t, ids)
		for id := range ids {
			require.Equal(t, fmt.Sprint(id), db.Text("SELECT id FROM task_queue"))
		}
	}
}

func TestAKeyInAnOpenTransactionDelaysNoCallThatSharesItsCommit(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	p := producer.New(db.DB.DB)
	tx := db.MustBegin()
	defer tx.Rollback()
	taken := enqueueOne(t, p.In(tx), keyed.New(0, quern.UniqueKey("taken")))

	var waiting, free sync.WaitGroup
	for i := range 200 {
		if i%20 == 0 {
			waiting.Go(func() {
				id, err := p.Enqueue(t.Context(), keyed.New(0, quern.UniqueKey("taken")))
				assert.NoError(t, err)
				assert.Equal(t, taken, id)
			})
		}
		free.Go(func() {
			_, err := p.Enqueue(t.Context(), keyed.New(0, quern.UniqueKey(fmt.Sprint(i/2))))
			assert.NoError(t, err)
		})
	}
	free.Wait()
	require.NoError(t, tx.Commit())
	waiting.Wait()
	db.AwaitStatuses("pending 101")
}

func TestAKeyIsJudgedByThePresentEvenInAnOldSnapshotAndLocksNoGap(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	p, key := producer.New(db.Open("innodb_lock_wait_timeout=1").DB), func(key string) quern.Task { return keyed.New(0, quern.UniqueKey(key)) }
	ends, gone := enqueueOne(t, p, key("ends")), enqueueOne(t, p, key("gone"))
	db.Do("DELETE FROM task_queue WHERE id = ?", gone)
	early := db.MustBegin()
	require.Greater(t, enqueueOne(t, p.In(early), key("gone")), gone)
	enqueueOne(t, p, keyed.New(0))
	require.NoError(t, early.Rollback())

	tx := db.MustBegin()
	defer tx.Rollback()
	tx.MustExec("SELECT COUNT(*) FROM task_queue")
	db.Do("UPDATE task_queue SET status = 'completed' WHERE id = ?", ends)
	newer := enqueueOne(t, p, key("newer"))
	require.Equal(t, newer, enqueueOne(t, p.In(tx), key("newer")))
	require.Greater(t, enqueueOne(t, p.In(tx), key("ends")), newer)
	enqueueOne(t, p.In(tx), keyed.New(0, quern.After(newer)))
	enqueueOne(t, p, key("other"))
	_, err := p.In(tx).Enqueue(t.Context(), keyed.New(0, quern.After(9999)))
	require.ErrorIs(t, err, quern.ErrInvalid)
}

func TestADebounceReplacesTheParamsAndPushesTheTimeBack(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	p := producer.New(db.DB.DB)
	task := func(n int) quern.Task {
		return keyed.New(n, quern.UniqueKey("k"), quern.Debounce(time.Duration(n)*time.Hour))
	}
	const row = "SELECT status, params, attempts, ROUND(TIMESTAMPDIFF(MINUTE, UTC_TIMESTAMP(), available_at) / 60) FROM task_queue"
	ids, err := p.EnqueueMany(t.Context(), []quern.Task{task(1), task(2)})
	require.NoError(t, err)
	require.Equal(t, []int64{1, 1}, ids)
	require.Equal(t, "delayed 2 0 2", db.Text(row))

	db.Do("UPDATE task_queue SET status = 'pending', attempts = 2, available_at = UTC_TIMESTAMP()")
	db.Do("INSERT INTO task_progress (job_id, checkpoint) VALUES (1, '7')")
	require.EqualValues(t, 1, enqueueOne(t, p, task(3)))
	require.Equal(t, "delayed 3 0 3", db.Text(row))
	require.Zero(t, db.Int("SELECT COUNT(*) FROM task_progress"))
}

func TestAKeyFieldCompletesEveryKey(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	kind := quern.Define[quern.Raw]("k", quern.UniqueKey("u:"), quern.OrderKey("o:"), quern.KeyField("id"))
	tasks := []quern.Task{kind.New(quern.Raw(`{"id":9007199254740993}`)), kind.New(quern.Raw(`{"id":"\u00e9"}`))}
	_, err := producer.New(db.DB.DB).EnqueueMany(t.Context(), tasks)
	require.NoError(t, err)
	require.Equal(t, "u:9007199254740993 o:9007199254740993\nu:é o:é", db.Text("SELECT unique_key, order_key FROM task_queue ORDER BY id"))
	require.Equal(t, "u:", tasks[0].UniqueKey)
}

func TestATaskWhoseKeysOrParentsMakeNoSenseIsRefusedWithAllItsCall(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	for want, options := range map[string][]quern.Option{
		"a key is empty":              {quern.UniqueKey("")},
		"over the limit of 200":       {quern.OrderKey(strings.Repeat("é", 201))},
		"no such key":                 {quern.Debounce(time.Second)},
		"not both":                    {quern.OrderKey("a"), quern.LimitKey("b", quern.Limits{Concurrency: 1})},
		"has no limit":                {quern.LimitKey("b", quern.Limits{})},
		"leave out the delay":         {quern.UniqueKey("a"), quern.Debounce(time.Second), quern.Delay(time.Hour)},
		"no text or number":           {quern.UniqueKey("a"), quern.KeyField("id")},
		"job 99, which does not":      {quern.After(99)},
		"batch 99, which does not":    {quern.InBatch(99)},
		"no earlier task of this":     {quern.Step("self"), quern.AfterSteps("self")},
		`two tasks are the step "ok"`: {quern.Step("ok")},
	} {
		_, err := producer.New(db.DB.DB).EnqueueMany(context.Background(), []quern.Task{keyed.New(0, quern.Step("ok")), keyed.New(0, options...)})
		require.ErrorIs(t, err, quern.ErrInvalid)
		require.ErrorContains(t, err, want)
	}
	db.AwaitStatuses("")
}
