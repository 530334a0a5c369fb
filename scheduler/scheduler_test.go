package scheduler_test

import (
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/scheduler"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var kind = quern.Define[int]("k", quern.Queue("q"), quern.MaxAttempts(3))

func everySecond(name string) scheduler.Schedule {
	return scheduler.Schedule{Name: name, Cron: "* * * * * *", Task: kind.New(1), Missed: scheduler.MissedAll}
}

func yearly(forEach string) scheduler.Schedule {
	return scheduler.Schedule{Name: "s", Cron: "@yearly", Timezone: "Asia/Shanghai", Task: kind.New(1), ForEach: forEach}
}

func open(t *testing.T, config scheduler.Config, schedules ...scheduler.Schedule) *scheduler.Scheduler {
	t.Helper()
	config.Logger = slog.New(slog.DiscardHandler)
	s, err := scheduler.New(config, schedules...)
	require.NoError(t, err)
	t.Cleanup(func() { require.NoError(t, s.Close()) })
	return s
}

// run starts s, and returns the function that stops it.
func run(t *testing.T, s *scheduler.Scheduler) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- s.Run(ctx) }()
	stop = sync.OnceFunc(func() {
		cancel()
		require.NoError(t, testdb.Receive(t, done))
	})
	t.Cleanup(stop)
	return stop
}

func start(t *testing.T, db *testdb.DB, schedules ...scheduler.Schedule) (stop func()) {
	return run(t, open(t, scheduler.Config{DSN: db.DSN}, schedules...))
}

func awaitTicks(db *testdb.DB, name string, n int) {
	db.Await("1", "SELECT COUNT(*) >= ? FROM task_batches WHERE name = ?", n, name)
}

// requireOneJobEachSecond checks that no tick was doubled, lost or early.
func requireOneJobEachSecond(t *testing.T, db *testdb.DB) {
	t.Helper()
	require.Equal(t, "1 1 0", db.Text(`
		SELECT COUNT(*) = COUNT(DISTINCT scheduled_at),
		       COUNT(*) = 1 + TIMESTAMPDIFF(SECOND, MIN(scheduled_at), MAX(scheduled_at)),
		       SUM(job.created_at < scheduled_at)
		FROM task_queue AS job LEFT JOIN task_batches AS batch ON batch.id = job.batch_id`))
}

func TestFiveSchedulersThatKeepRestartingEnqueueEachTickOnce(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	stops := make([]func(), 5)
	for i := 0; db.Int("SELECT COUNT(*) FROM task_batches") < 5; i++ {
		if stops[i%5] != nil {
			stops[i%5]()
		}
		s := open(t, scheduler.Config{DSN: db.DSN}, everySecond("s"))
		stops[i%5] = run(t, s)
		testdb.Receive(t, s.CaughtUp())
		time.Sleep(70 * time.Millisecond) // so that none lives as long as the interval
	}
	requireOneJobEachSecond(t, db)
	require.Equal(t, "q k 1 3", db.Text("SELECT DISTINCT queue, kind, params, max_attempts FROM task_queue"))
}

func TestAfterALongStopThereIsOneRunForTheLatestTick(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	schedule := yearly("SELECT :scheduled_at AS at, :previous_at AS previous, :scheduled_unix AS unix")
	stop := start(t, db, schedule)
	db.Await("1", "SELECT COUNT(next_at) FROM task_schedules")
	stop()
	db.Do("UPDATE task_schedules SET last_at = '2018-12-31 16:00:00', next_at = '2019-12-31 16:00:00'")

	s := open(t, scheduler.Config{DSN: db.DSN}, schedule)
	run(t, s)
	testdb.Receive(t, s.CaughtUp())
	shanghai := time.FixedZone("", 8*3600)
	newYear := time.Date(time.Now().In(shanghai).Year(), 1, 1, 0, 0, 0, 0, shanghai)
	require.Equal(t, fmt.Sprintf(`{"at":"%d-01-01 00:00:00","previous":"2019-01-01 00:00:00","unix":%d}`, newYear.Year(), newYear.Unix()),
		db.Text("SELECT params FROM task_queue"))
}

func TestRowsBecomeExactJSONWhateverTheDriversOptions(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do(`CREATE TABLE t (id BIGINT UNSIGNED, d DECIMAL(30, 10), z DECIMAL(6, 2) ZEROFILL, i INT(5) ZEROFILL, f FLOAT, b BIT(10),
		s VARCHAR(20), day DATE, at DATETIME(3), nothing INT) CHARSET utf8mb4`)
	db.Do(`INSERT INTO t VALUES (18446744073709551615, -12345678901234567890.1234567891, 0.5, 7, 0.1, 513, '<"😀">', '2027-01-02', '2027-01-02 03:04:05.600', NULL)`)
	for _, options := range []string{"", "?parseTime=true&loc=Asia%2FTokyo", "?interpolateParams=true&charset=utf8"} {
		for _, where := range []string{"", " WHERE :scheduled_at > '00:00:00' -- :no"} {
			s := open(t, scheduler.Config{DSN: db.DSN + options}, yearly("SELECT * FROM t"+where))
			count, sample, err := s.DryRun(t.Context(), "s")
			require.NoError(t, err)
			require.Equal(t, 1, count)
			require.Equal(t, `{"id":18446744073709551615,"d":-12345678901234567890.1234567891,"z":0.50,"i":7,"f":0.1,"b":513,`+
				`"s":"<\"😀\">","day":"2027-01-02","at":"2027-01-02 03:04:05.600","nothing":null}`, string(sample[0].Params), options+where)
		}
	}
	require.Zero(t, db.Int("SELECT COUNT(*) FROM task_queue"))
}

func TestAFanOutIsAllOrNothingAndLocksNoRow(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do("CREATE TABLE t (n INT PRIMARY KEY, b VARBINARY(2)) SELECT n, IF(n = 9000, X'FF', 'ok') AS b FROM " + testdb.Numbers(10_000))
	s := open(t, scheduler.Config{DSN: db.DSN}, yearly("SELECT n, b FROM t ORDER BY n"))
	_, err := s.Trigger(t.Context(), "s")
	require.ErrorContains(t, err, "column b: its value is not UTF-8")
	require.Equal(t, "0 0", db.Text("SELECT COUNT(*), (SELECT COUNT(*) FROM task_batches) FROM task_queue"))

	db.Do("UPDATE t SET b = 'ok'")
	writer := db.MustBegin()
	defer writer.Rollback()
	writer.MustExec("DELETE FROM t")
	batch, err := s.Trigger(t.Context(), "s")
	require.NoError(t, err)
	require.Equal(t, 10_000, batch.Jobs)
	require.Equal(t, "10000 10000 1", db.Text(`
		SELECT COUNT(DISTINCT params), (SELECT MAX(jobs) FROM task_batch_summary), MIN(job.id BETWEEN first_job_id AND last_job_id)
		FROM task_queue AS job JOIN task_batches AS batch ON batch.id = job.batch_id WHERE batch.id = ?`, batch.ID))
}

func TestAFailingOrSlowScheduleIsShownRetriedAndHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	failing, panicking, hanging := everySecond("failing"), everySecond("panicking"), everySecond("hanging")
	failing.ForEach = "SELECT n FROM later"
	panicking.Task, panicking.ForEachFunc = quern.Task{}, func(context.Context, scheduler.Tick) iter.Seq2[quern.Task, error] { panic("ouch") }
	hanging.Task, hanging.ForEachFunc = quern.Task{}, func(ctx context.Context, _ scheduler.Tick) iter.Seq2[quern.Task, error] {
		return func(yield func(quern.Task, error) bool) {
			yield(kind.New(2), nil)
			<-ctx.Done() // and then ends as if that were all
		}
	}
	s := open(t, scheduler.Config{DSN: db.DSN}, failing, panicking, hanging, everySecond("healthy"))
	stop := run(t, s)
	awaitTicks(db, "healthy", 2)
	db.Await("2", "SELECT COUNT(last_error) FROM task_schedules")

	states, err := s.List(t.Context())
	require.NoError(t, err)
	require.Contains(t, states[0].LastError, "later' doesn't exist")
	require.Contains(t, states[3].LastError, "panic: ouch")
	require.True(t, states[2].Running && states[2].NextRun.After(states[2].LastRun))

	db.Do("CREATE TABLE later (n INT) SELECT 5 AS n")
	db.Await("1", "SELECT last_error IS NULL FROM task_schedules WHERE name = 'failing'")
	require.Equal(t, 1, db.Int("SELECT COUNT(*) FROM task_batches WHERE name = 'failing' AND scheduled_at = ?", states[0].NextRun))
	stop()
	require.Zero(t, db.Int("SELECT COUNT(*) FROM task_queue WHERE params = '2'"))
}

func TestASourceMayBeSilentForLongerThanALease(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	batch, err := open(t, scheduler.Config{DSN: db.DSN, Lease: 2 * time.Second}, yearly("SELECT SLEEP(4) AS n")).Trigger(t.Context(), "s")
	require.NoError(t, err)
	require.Equal(t, 1, batch.Jobs)
}

func TestOverlapSkipWaitsForThePreviousJobs(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	schedule := everySecond("s")
	schedule.SkipOverlap = true
	start(t, db, schedule)
	db.Await("1", "SELECT COUNT(*) FROM task_schedules WHERE next_at >= last_at + INTERVAL 3 SECOND")
	db.AwaitStatuses("pending 1")
	db.Do("UPDATE task_queue SET status = 'failed' WHERE id = 1")
	db.AwaitStatuses("pending 1\nfailed 1")
}

func TestTicksOfAPausedScheduleAreDropped(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	s := open(t, scheduler.Config{DSN: db.DSN}, everySecond("s"))
	other := open(t, scheduler.Config{DSN: db.DSN})
	require.ErrorIs(t, other.Pause(t.Context(), "s"), scheduler.ErrNotFound)
	require.NoError(t, s.Pause(t.Context(), "s"))
	stop := run(t, s)
	begun := time.Now()
	db.Await("1", "SELECT COUNT(*) FROM task_schedules WHERE next_at > ?", begun.Add(2*time.Second))
	stop()
	require.Zero(t, db.Int("SELECT COUNT(*) FROM task_queue"))

	db.Do("UPDATE task_schedules SET next_at = next_at - INTERVAL 1 HOUR")
	require.NoError(t, other.Resume(t.Context(), "s"))
	start(t, db, everySecond("s"))
	awaitTicks(db, "s", 1)
	require.Zero(t, db.Int("SELECT COUNT(*) FROM task_batches WHERE scheduled_at < ?", begun))
}

func TestInARollingDeployTheNewDefinitionTakesOverAndARollbackTakesItBack(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	config, changed := scheduler.Config{DSN: db.DSN, Lease: 4 * time.Second}, everySecond("s")
	changed.Task = kind.New(2)
	run(t, open(t, config, everySecond("s")))
	awaitTicks(db, "s", 1)
	stop := run(t, open(t, config, changed))
	db.Await("1", "SELECT COUNT(*) >= 3 FROM task_queue WHERE params = '2'")
	stop()
	db.Await("1", "SELECT params FROM task_queue ORDER BY id DESC LIMIT 1")
	require.Regexp(t, "^1+2+1+$", db.Text("SELECT GROUP_CONCAT(params ORDER BY id SEPARATOR '') FROM task_queue"))
	requireOneJobEachSecond(t, db)
}

func TestAFunctionsErrorUndoesWhatItYielded(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	var calls atomic.Int32
	start(t, db, scheduler.Schedule{Name: "s", Cron: "@every 1s", Missed: scheduler.MissedAll,
		ForEachFunc: func(_ context.Context, tick scheduler.Tick) iter.Seq2[quern.Task, error] {
			return func(yield func(quern.Task, error) bool) {
				if yield(kind.New(int(tick.ScheduledAt.Sub(tick.PreviousAt).Seconds())), nil) && calls.Add(1) == 2 {
					yield(quern.Task{}, errors.New("boom"))
				}
			}
		}})
	awaitTicks(db, "s", 3)
	requireOneJobEachSecond(t, db)
	require.Equal(t, "1", db.Text("SELECT DISTINCT params FROM task_queue"))
}

func TestRunReturnsAMistake(t *testing.T) {
	t.Parallel()
	err := open(t, scheduler.Config{DSN: testdb.Empty(t).DSN}, everySecond("s")).Run(t.Context())
	require.ErrorIs(t, err, quern.ErrSchema)
	_, err = scheduler.New(scheduler.Config{DSN: "/db"}, everySecond("s"), everySecond("s"))
	require.ErrorContains(t, err, "two schedules are named")
}

func TestMissedTicksAreMadeUpForOneAfterAnotherUnderOverlapSkip(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	schedule := yearly("")
	schedule.Missed, schedule.SkipOverlap = scheduler.MissedAll, true
	db.Do("INSERT INTO task_schedules (name, cron, timezone, next_at) VALUES ('s', '', '', '2019-12-31 16:00:00')")
	start(t, db, schedule)
	db.Await("1", "SELECT COUNT(retry_at) FROM task_schedules")
	db.Do("UPDATE task_queue SET status = 'completed' WHERE id = 1")
	db.Await("2019\n2020", "SELECT YEAR(scheduled_at) FROM task_batches ORDER BY id")
}
