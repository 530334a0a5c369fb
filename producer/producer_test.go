package producer_test

import (
	"context"
	"encoding/hex"
	"errors"
	"fmt"
	"iter"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/producer"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var (
	number = quern.Define[int]("number")
	raw    = quern.Define[quern.Raw]("raw")
)

func numbers(from, n int) []quern.Task {
	tasks := make([]quern.Task, n)
	for i := range tasks {
		tasks[i] = number.New(from + i)
	}
	return tasks
}

// stream yields n tasks and then, unless it is nil, last.
func stream(n int, last error) iter.Seq2[quern.Task, error] {
	return func(yield func(quern.Task, error) bool) {
		for i := range n {
			if !yield(number.New(i), nil) {
				return
			}
		}
		if last != nil {
			yield(quern.Task{}, last)
		}
	}
}

// refuseParams makes the server reject a job with these params.
func refuseParams(db *testdb.DB, params string) {
	db.Do("ALTER TABLE task_queue ADD CONSTRAINT picky CHECK (params <> '" + params + "')")
}

func TestOptionsReachTheRow(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	kind := quern.Define[int]("k", quern.Queue("q"), quern.MaxAttempts(3))
	beijing := time.FixedZone("", 8*3600)
	ids, err := producer.New(db.DB.DB).EnqueueMany(t.Context(), []quern.Task{
		number.New(1),
		kind.New(2, quern.Priority(1<<32-1), quern.Timeout(1500*time.Millisecond), quern.OnFailure("f"), quern.Meta("a", "b")),
		kind.New(3, quern.Delay(time.Hour)),
		kind.New(4, quern.At(time.Date(2100, 1, 1, 8, 0, 0, 1, beijing))),
		kind.New(5, quern.At(time.Unix(5, 0))),
		raw.New(nil, quern.Delay(-time.Hour)),
	})
	require.NoError(t, err)
	require.Equal(t, []int64{1, 2, 3, 4, 5, 6}, ids)
	require.Equal(t, `default number pending 1024 1 0 0 NULL NULL
q k pending 4294967295 2 3 2 f {"a":"b"}
q k delayed 1024 3 3 0 NULL NULL
q k delayed 1024 4 3 0 NULL NULL
q k pending 1024 5 3 0 NULL NULL
default raw pending 1024 NULL 0 0 NULL NULL`, db.Text(
		"SELECT queue, kind, status, priority, params, max_attempts, timeout_seconds, on_failure, meta FROM task_queue ORDER BY id"))
	require.Equal(t, "3600 3600", db.Text("SELECT delay_seconds, TIMESTAMPDIFF(SECOND, created_at, available_at) FROM task_queue WHERE id = 3"))
	require.Equal(t, "2100-01-01 00:00:00.000001", db.Text("SELECT CAST(available_at AS CHAR) FROM task_queue WHERE id = 4"))
}

func TestTextArrivesIntactWhateverTheCallersDSN(t *testing.T) {
	t.Parallel()
	options := []string{
		"", "charset=latin1", "charset=utf8", "charset=gbk", "interpolateParams=true&parseTime=true&clientFoundRows=true",
		"sql_mode='ANSI,NO_BACKSLASH_ESCAPES'", "autocommit=0", "time_zone='%2B13:00'&loc=Asia%2FTokyo&multiStatements=true",
	}
	texts := []string{`{"a":"plain ? text"}`, `it's \' a \\ "trap"); --`, "emoji 😀 and 中文\x00\r\n", " "}
	for _, option := range options {
		db := testdb.New(t)
		p := producer.New(db.Open(option).DB)
		for _, text := range texts {
			name := "q" + text + "q"
			id, err := p.Enqueue(t.Context(), raw.New(quern.Raw(text), quern.Queue(name)))
			require.NoError(t, err, option)
			require.Equal(t, hex.EncodeToString([]byte(text))+" "+hex.EncodeToString([]byte(name))+" 1", db.Text(`
				SELECT LOWER(HEX(params)), LOWER(HEX(queue)), ABS(TIMESTAMPDIFF(SECOND, available_at, UTC_TIMESTAMP())) < 600
				FROM task_queue WHERE id = ?`, id), option)
		}
	}
}

func TestBytesThatAreNotUTF8AreStoredAsBase64(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	_, err := producer.New(db.DB.DB).EnqueueMany(t.Context(), []quern.Task{raw.New([]byte{0xff, 0}), raw.New([]byte("text"))})
	require.NoError(t, err)
	require.Equal(t, "/wA= 1\ntext 0", db.Text("SELECT params, params_base64 FROM task_queue ORDER BY id"))
}

func TestIDsAreRightUnderConcurrentInserts(t *testing.T) {
	t.Parallel()
	for _, step := range []int{1, 7} {
		db := testdb.New(t)
		p := producer.New(db.Open(fmt.Sprintf("auto_increment_increment=%d&auto_increment_offset=%d", step, min(step, 3))).DB)
		var mu sync.Mutex
		want := map[int64]int{}
		var callers sync.WaitGroup
		for caller := range 32 {
			callers.Go(func() {
				for round := range 10 {
					first := caller*1_000_000 + round*10_000
					ids, err := p.EnqueueMany(t.Context(), numbers(first, []int{1, 1, 1, 1, 1, 1, 3, 1500}[caller%8]))
					assert.NoError(t, err)
					mu.Lock()
					for i, id := range ids {
						want[id] = first + i
					}
					mu.Unlock()
				}
			})
		}
		callers.Wait()

		var rows []struct {
			ID     int64
			Params int
		}
		require.NoError(t, db.Select(&rows, "SELECT id, params FROM task_queue"))
		require.Len(t, want, len(rows))
		require.Len(t, rows, 4*10*1509)
		for _, row := range rows {
			require.Equal(t, want[row.ID], row.Params)
		}
	}
}

func TestConcurrentCallsShareCommitsAndABadOneFailsAlone(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	refuseParams(db, "13")
	p := producer.New(db.DB.DB)
	errs := make([]error, 640)
	var callers sync.WaitGroup
	for caller := range 64 {
		callers.Go(func() {
			for i := caller; i < len(errs); i += 64 {
				ctx, cancel := context.WithCancel(t.Context())
				if i%64 == 1 {
					time.AfterFunc(time.Duration(i)*time.Microsecond, cancel)
				}
				_, errs[i] = p.Enqueue(ctx, number.New(i))
				cancel()
			}
		})
	}
	callers.Wait()
	for i, err := range errs {
		switch {
		case i == 13:
			require.ErrorContains(t, err, "picky")
		case i%64 == 1 && err != nil:
			require.ErrorIs(t, err, context.Canceled)
		default:
			require.NoError(t, err, i)
		}
	}
	require.Equal(t, 629, db.Int("SELECT COUNT(*) FROM task_queue WHERE params % 64 <> 1"))
	// The rows of one statement have one created_at.
	require.Less(t, db.Int("SELECT COUNT(DISTINCT created_at) FROM task_queue"), 320)
}

func TestManyAndSeqAreAllOrNothing(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	refuseParams(db, "19999")
	p := producer.New(db.DB.DB)
	broken := errors.New("the source broke")

	_, err := p.EnqueueMany(t.Context(), numbers(0, 20_000))
	require.ErrorContains(t, err, "picky")
	_, err = p.EnqueueMany(t.Context(), append(numbers(0, 5), quern.Task{}))
	require.ErrorContains(t, err, "task 6: invalid task")
	_, err = p.EnqueueSeq(t.Context(), stream(10_000, broken))
	require.ErrorIs(t, err, broken)
	require.Zero(t, db.Int("SELECT COUNT(*) FROM task_queue"))

	n, err := p.EnqueueSeq(t.Context(), stream(10_000, nil))
	require.NoError(t, err)
	require.Equal(t, 10_000, n)
	require.Equal(t, 10_000, db.Int("SELECT COUNT(DISTINCT params) FROM task_queue"))
}

func TestJobsCommitAndRollBackWithTheCallersTransaction(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	p := producer.New(db.DB.DB)

	plain, err := db.Begin()
	require.NoError(t, err)
	_, err = p.In(plain).Enqueue(t.Context(), number.New(1))
	require.NoError(t, err)
	require.NoError(t, plain.Rollback())

	tx := db.MustBegin()
	_, err = p.In(tx).Enqueue(t.Context(), number.New(2))
	require.NoError(t, err)
	_, err = p.In(tx).EnqueueSeq(t.Context(), stream(10_000, errors.New("the source broke")))
	require.Error(t, err)
	_, err = p.In(tx).EnqueueMany(t.Context(), numbers(3, 2))
	require.NoError(t, err)
	require.Zero(t, db.Int("SELECT COUNT(*) FROM task_queue"))
	require.NoError(t, tx.Commit())
	require.Equal(t, "2\n3\n4", db.Text("SELECT params FROM task_queue ORDER BY id"))
}

func TestInRefusesWhatIsNotATransaction(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	for _, pool := range []producer.Tx{db.DB, db.DB.DB, nil} {
		p := producer.New(db.DB.DB).In(pool)
		_, err := p.Enqueue(t.Context(), number.New(1))
		require.ErrorContains(t, err, "needs a transaction")
		_, err = p.EnqueueSeq(t.Context(), stream(1, nil))
		require.ErrorContains(t, err, "needs a transaction")
	}
	require.Zero(t, db.Int("SELECT COUNT(*) FROM task_queue"))
}

func TestMiddlewareSeesEveryTaskInOrder(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	suffix := func(text string) producer.Middleware {
		return func(next producer.EnqueueFunc) producer.EnqueueFunc {
			return func(ctx context.Context, tasks []quern.Task) ([]int64, error) {
				for i := range tasks {
					tasks[i].Queue += text
				}
				return next(ctx, tasks)
			}
		}
	}
	p := producer.New(db.DB.DB, suffix("-a"), suffix("-b"))
	tasks := numbers(0, 2)
	_, err := p.Enqueue(t.Context(), tasks[0])
	require.NoError(t, err)
	_, err = p.EnqueueMany(t.Context(), tasks)
	require.NoError(t, err)
	tx := db.MustBegin()
	_, err = p.In(tx).EnqueueSeq(t.Context(), stream(4, nil))
	require.NoError(t, errors.Join(err, tx.Commit()))

	require.Equal(t, "default-a-b 7", db.Text("SELECT queue, COUNT(*) FROM task_queue GROUP BY queue"))
	require.Equal(t, "default", tasks[0].Queue)
}

func TestAMissingSchemaIsNamedWithItsCure(t *testing.T) {
	t.Parallel()
	_, err := producer.New(testdb.Empty(t).DB.DB).Enqueue(t.Context(), number.New(1))
	require.ErrorIs(t, err, quern.ErrSchema)
	require.ErrorContains(t, err, `run "quern migrate"`)
}

func TestParamsOfTheLargestSizeAreAccepted(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	_, err := producer.New(db.DB.DB).Enqueue(t.Context(), raw.New([]byte(strings.Repeat("😀", quern.MaxParamsBytes/4))))
	require.NoError(t, err)
	require.Equal(t, quern.MaxParamsBytes, db.Int("SELECT LENGTH(params) FROM task_queue"))
}

func TestAJobIsCommittedEvenIfSomeoneTurnedAutocommitOffOnAPooledSession(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	for _, mode := range []string{"''", "TRADITIONAL"} {
		for _, n := range []int{1, 3} {
			pool := db.Open("sql_mode=" + mode)
			pool.SetMaxOpenConns(1)
			p := producer.New(pool.DB)
			_, err := p.Enqueue(t.Context(), number.New(0))
			require.NoError(t, err)
			pool.MustExec("SET autocommit = 0")
			ids, err := p.EnqueueMany(t.Context(), numbers(1, n))
			require.NoError(t, err)
			require.Equal(t, n, db.Int("SELECT COUNT(*) FROM task_queue WHERE id >= ?", ids[0]))
		}
	}
}

func TestIDsAreRightWhenASessionChangesItsStepBetweenThem(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.SetMaxOpenConns(1)
	p := producer.New(db.DB.DB)
	for i, step := range []int{1, 5, 5, 2, 1} {
		db.Do("SET auto_increment_increment = ?", step)
		ids, err := p.EnqueueMany(t.Context(), numbers(3*i, 3))
		require.NoError(t, err)
		for j, id := range ids {
			require.Equal(t, 3*i+j, db.Int("SELECT params FROM task_queue WHERE id = ?", id))
		}
	}
	require.Equal(t, 15, db.Int("SELECT COUNT(*) FROM task_queue"))
}
