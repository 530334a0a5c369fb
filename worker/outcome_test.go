package worker_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/worker"
)

var errBoom = errors.New("boom")

func TestWhatAHandlerReturnsDecidesTheOutcome(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	outcomes := []struct {
		err  error
		want string // status, attempts, last_error, minutes until it is due
	}{
		{nil, "completed 1 NULL 0"},
		{errBoom, "delayed 1 boom 10"},
		{worker.Permanent(errBoom), "failed 1 boom 0"},
		{fmt.Errorf("wrapped: %w", worker.Permanent(errBoom)), "failed 1 wrapped: boom 0"},
		{worker.RetryAfter(time.Hour, errBoom), "delayed 1 boom 60"},
		{worker.Release(2 * time.Hour), "delayed 0 NULL 120"},
		{worker.Bury("needs a person"), "buried 1 needs a person 0"},
		{errors.New(""), "delayed 1 (no message) 10"},
	}
	db.Fill(len(outcomes), "params, rescues", "n - 1, n > 1")
	newWorker(t, db, worker.Config{Drain: true}).
		handle(func(_ context.Context, j *job) error { return outcomes[j.Params].err }, worker.Backoff(10*time.Minute)).run()

	for i, outcome := range outcomes {
		require.Equal(t, outcome.want+" 0", db.Text(`
			SELECT status, attempts, last_error, GREATEST(TIMESTAMPDIFF(MINUTE, updated_at, available_at), 0), worker_id + rescues
			FROM task_queue WHERE params = ?`, i))
	}
	require.Zero(t, db.Int("SELECT COUNT(*) FROM task_workers"))
}

func TestEachFailedAttemptIsKeptAndTheLastEnqueuesOnFailure(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	report := quern.Define[quern.Failure]("report", quern.Queue("reports"))
	kind := quern.Define[map[string]int]("k", quern.MaxAttempts(3), quern.OnFailure(report.Name()))
	db.Do(`INSERT INTO task_queue (kind, params) VALUES ('k', '{"n": 7}')`)

	w := newWorker(t, db, worker.Config{Drain: true})
	worker.Handle(w.Worker, kind, func(_ context.Context, j *worker.Job[map[string]int]) error {
		return fmt.Errorf("attempt %d of %d", j.Attempts, j.MaxAttempts)
	}, worker.Backoff(20*time.Millisecond))
	var failures []quern.Failure
	worker.Handle(w.Worker, report, func(_ context.Context, j *worker.Job[quern.Failure]) error {
		failures = append(failures, j.Params)
		return nil
	})
	w.run()

	require.Equal(t, "default k failed 3\nreports report completed 1", db.Text("SELECT queue, kind, status, attempts FROM task_queue ORDER BY id"))
	require.Equal(t, "1 attempt 1 of 3\n2 attempt 2 of 3\n3 attempt 3 of 3", db.Text("SELECT attempt, error FROM task_errors ORDER BY claim"))
	require.Equal(t, []quern.Failure{{ID: 1, Kind: "k", Queue: "default", Attempts: 3, Error: "attempt 3 of 3", Params: []byte(`{"n":7}`)}}, failures)
	require.Contains(t, w.log.String(), `level=ERROR msg="job failed" job_id=1 kind=k`)
}

func TestOnFailureCarriesAnyParamsThatFit(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	kind := quern.Define[quern.Raw]("k")
	for _, params := range []string{"text", "\xff", strings.Repeat("x", quern.MaxParamsBytes), ""} {
		enqueue(t, db, kind.New(quern.Raw(params), quern.OnFailure("report")))
	}
	w := newWorker(t, db, worker.Config{Drain: true, DSN: db.DSN + "?maxAllowedPacket=4096"})
	worker.Handle(w.Worker, kind, func(context.Context, *worker.Job[quern.Raw]) error {
		return worker.Permanent(errors.New(strings.Repeat("e", 8000)))
	})
	w.run()
	require.Equal(t, "1 \"text\" NULL\n2 \"/w==\" true\n3 null NULL\n4 null NULL", db.Text(`
		SELECT JSON_EXTRACT(params, '$.id') + 0 AS n, JSON_EXTRACT(params, '$.params'), JSON_EXTRACT(params, '$.params_base64')
		FROM task_queue WHERE kind = 'report' ORDER BY n`))
}

func TestTheRowsLimitsWinOverTheHandlers(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do("INSERT INTO task_queue (max_attempts, timeout_seconds) VALUES (0, 0), (2, 7)")
	w := newWorker(t, db, worker.Config{Drain: true})
	worker.Handle(w.Worker, quern.Define[int]("default", quern.MaxAttempts(4), quern.Timeout(time.Hour)),
		func(_ context.Context, j *job) error { return worker.RetryAfter(0, errors.New(j.Timeout.String())) })
	w.run()
	require.Equal(t, "failed 4 1h0m0s\nfailed 2 7s", db.Text("SELECT status, attempts, last_error FROM task_queue ORDER BY id"))
}

func TestAMisbehavingHandlerHarmsOnlyItsJob(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	huge := strings.Repeat("长", 7<<20)
	misbehaviours := []func() error{
		func() error { panic("ouch") },
		func() error { panic(huge) },
		func() error { return errors.New(huge) },
		func() error { return errors.New("nul \x00 bad \xff emoji 😀 quote '") },
		func() error { return (*os.PathError)(nil) },
		func() error { runtime.Goexit(); return nil },
		func() error { return nil },
	}
	db.Fill(len(misbehaviours), "params, max_attempts", "n - 1, 1")
	newWorker(t, db, worker.Config{Drain: true, Concurrency: 1, DSN: db.DSN + "?charset=utf8"}).
		handle(func(_ context.Context, j *job) error { return misbehaviours[j.Params]() }).run()

	db.AwaitStatuses("completed 1\nfailed 6")
	stored := func(i int) string { return db.Text("SELECT last_error FROM task_queue WHERE params = ?", i) }
	require.Regexp(t, `(?s)^panic: ouch\n.*outcome_test\.go`, stored(0))
	require.Regexp(t, `(?s)^panic: 长+\n.*outcome_test\.go`, stored(1))
	require.Equal(t, strings.Repeat("长", 2729)+"…", stored(2))
	require.Equal(t, "nul \uFFFD bad \uFFFD emoji 😀 quote '", stored(3))
	require.Contains(t, stored(4), "nil pointer")
	require.Contains(t, stored(5), "Goexit")
}

func TestADamagedRowHarmsOnlyItself(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do(`INSERT INTO task_queue (params) VALUES ('"not a number"')`)
	db.Do(`INSERT INTO task_queue (params, params_base64) VALUES ('!', 7)`)
	db.Do(`INSERT INTO task_queue (params, attempts, claims) VALUES ('1', 4294967295, 4294967295), ('-1', 4294967295, 4294967295)`)
	db.Do(`INSERT INTO task_queue (kind, queue, meta, on_failure) VALUES ('default  ', 'default ', '[', '')`)
	db.Open("sql_mode=''").MustExec(`INSERT INTO task_queue (status, available_at) VALUES ('pending', '2999-00-00'), ('delayed', 0)`)
	db.Do(`INSERT INTO task_queue (status, available_at) VALUES ('delayed', '1001-01-01'), ('delayed', '9999-12-31')`)
	newWorker(t, db, worker.Config{Drain: true}).handle(func(_ context.Context, j *job) error {
		if j.Params < 0 {
			return errBoom
		}
		return nil
	}).run()

	require.Equal(t, "failed failed completed failed completed completed completed completed delayed",
		db.Text("SELECT GROUP_CONCAT(status ORDER BY id SEPARATOR ' ') FROM task_queue"))
	require.Contains(t, db.Text("SELECT last_error FROM task_queue WHERE id = 1"), "params do not decode into int")
	require.Contains(t, db.Text("SELECT last_error FROM task_queue WHERE id = 2"), "not base64")
}

func TestParamsComeBackByteForByte(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	kind := quern.Define[quern.Raw]("k")
	sent := []string{"", `{"b": 1,  "a": 1.10}`, "😀\x00 ", "\xff\xfe", strings.Repeat("é", 9000), strings.Repeat("\xff", quern.MaxParamsBytes)}
	for _, params := range sent {
		enqueue(t, db, kind.New(quern.Raw(params), quern.Meta("trace", "é")))
	}
	w := newWorker(t, db, worker.Config{Drain: true, DSN: db.DSN + "?charset=latin1&parseTime=true&sql_mode=ANSI&autocommit=0"})
	worker.Handle(w.Worker, kind, func(_ context.Context, j *worker.Job[quern.Raw]) error {
		if string(j.Params) != sent[j.ID-1] || j.Meta["trace"] != "é" {
			return worker.Bury("changed")
		}
		return nil
	})
	w.run()
	db.AwaitStatuses("completed 6")
}

func TestAnAttemptTimesOutUnlessItIsTouched(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do("INSERT INTO task_queue (params, timeout_seconds, max_attempts) VALUES (0, 1, 1), (1, 2, 1)")
	newWorker(t, db, worker.Config{Drain: true}).handle(func(ctx context.Context, j *job) error {
		if j.Params == 0 {
			<-ctx.Done()
			assert.ErrorIs(t, j.Touch(context.Background()), context.DeadlineExceeded)
			return ctx.Err()
		}
		for start := time.Now(); time.Since(start) < 3*time.Second; time.Sleep(20 * time.Millisecond) {
			if err := j.Touch(ctx); err != nil {
				return err
			}
		}
		return nil
	}).run()
	require.Equal(t, "failed timed out after 1s: context deadline exceeded 1\ncompleted NULL 1",
		db.Text("SELECT status, last_error, duration_ms >= 1000 * timeout_seconds FROM task_queue ORDER BY id"))
}

func TestAHandlerThatIgnoresItsTimeoutIsReportedAndLeftBehind(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(3, "params, timeout_seconds, max_attempts", "n, 1, 1")
	stuck := make(chan struct{})
	defer close(stuck)
	w := newWorker(t, db, worker.Config{Drain: true, Concurrency: 1}).handle(func(_ context.Context, j *job) error {
		if j.Params == 1 {
			<-stuck
		}
		return nil
	})
	w.run()
	db.AwaitStatuses("completed 2\nfailed 1")
	require.Contains(t, db.Text("SELECT last_error FROM task_queue WHERE id = 1"), "timed out after 1s, and the handler ignored its context")
	require.Contains(t, w.log.String(), "a handler is still running after its context ended")
}

func TestMiddlewareWrapsHandlersInOrderAndSeesPanics(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do("INSERT INTO task_queue (max_attempts) VALUES (1)")
	wrap := func(name string) worker.Middleware {
		return func(next worker.HandlerFunc) worker.HandlerFunc {
			return func(ctx context.Context, j *quern.Job) error {
				return fmt.Errorf("%s %d: %w", name, j.ID, next(ctx, j))
			}
		}
	}
	newWorker(t, db, worker.Config{Drain: true, Middleware: []worker.Middleware{wrap("outer"), wrap("inner")}}).
		handle(func(context.Context, *job) error { panic("ouch") }).run()
	require.Regexp(t, "^outer 1: inner 1: panic: ouch", db.Text("SELECT last_error FROM task_queue"))
}
