package worker_test

import (
	"context"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/worker"
)

func withEffects(t *testing.T) *testdb.DB {
	t.Helper()
	db := testdb.New(t)
	db.Do("CREATE TABLE effects (n INT NOT NULL)")
	return db
}

// handleTx registers a handler of plain that writes its params to effects, and then does the rest.
func (w *testWorker) handleTx(rest func(context.Context, *sqlx.Tx, *job) error) *testWorker {
	worker.HandleTx(w.Worker, plain, func(ctx context.Context, tx *sqlx.Tx, j *job) error {
		if _, err := tx.ExecContext(ctx, "INSERT INTO effects VALUES (?)", j.Params); err != nil {
			return err
		}
		return rest(ctx, tx, j)
	}, worker.Backoff(0))
	return w
}

func TestWritesCommitOnlyWithTheCompletion(t *testing.T) {
	t.Parallel()
	db := withEffects(t)
	db.Do("INSERT INTO task_queue (params) VALUES (1)")
	p := producer.New(db.DB.DB)
	newWorker(t, db, worker.Config{Drain: true}).handleTx(func(ctx context.Context, tx *sqlx.Tx, j *job) error {
		if j.Params == 2 {
			return nil
		}
		if _, err := p.In(tx).Enqueue(ctx, plain.New(2)); err != nil {
			return err
		}
		switch j.Attempts {
		case 1:
			return errBoom
		case 2:
			panic("ouch")
		}
		return nil
	}).run()
	require.Equal(t, "1\n2", db.Text("SELECT n FROM effects ORDER BY n"))
	require.Equal(t, "completed 3\ncompleted 1", db.Text("SELECT status, attempts FROM task_queue ORDER BY id"))
}

func TestAHandlerThatEndsItsTransactionFailsAtOnce(t *testing.T) {
	t.Parallel()
	db := withEffects(t)
	db.Fill(4, "params", "n")
	newWorker(t, db, worker.Config{Drain: true}).handleTx(func(ctx context.Context, tx *sqlx.Tx, j *job) error {
		if j.Params == 4 {
			return tx.Commit()
		}
		_, err := tx.ExecContext(ctx, []string{"COMMIT", "CREATE TABLE other (n INT)", "BEGIN"}[j.Params-1])
		return err
	}).run()
	require.Equal(t, 4, db.Int("SELECT COUNT(*) FROM task_queue WHERE status = 'failed' AND attempts = 1 AND last_error LIKE 'the handler ended its transaction%'"))
}

func TestWritesOfAJobThatWasTakenAwayAreRolledBack(t *testing.T) {
	t.Parallel()
	db := withEffects(t)
	db.Do("INSERT INTO task_queue (params) VALUES (1)")
	newWorker(t, db, worker.Config{Drain: true}).handleTx(func(context.Context, *sqlx.Tx, *job) error {
		_, err := db.Exec("UPDATE task_queue SET status = 'cancelled'")
		return err
	}).run()
	db.AwaitStatuses("cancelled 1")
	require.Zero(t, db.Int("SELECT COUNT(*) FROM effects"))
}

func TestALostConnectionSpendsNoAttemptButCannotGoOnForEver(t *testing.T) {
	t.Parallel()
	db := withEffects(t)
	db.Fill(2, "params, max_attempts", "n, 1")
	var cuts atomic.Int32
	newWorker(t, db, worker.Config{Drain: true}).handleTx(func(ctx context.Context, tx *sqlx.Tx, j *job) error {
		if j.Params == 1 && cuts.Add(1) > 1 {
			return nil
		}
		var id int
		if err := tx.GetContext(ctx, &id, "SELECT CONNECTION_ID()"); err != nil {
			return err
		}
		if _, err := db.Exec("KILL ?", id); err != nil {
			return err
		}
		_, err := tx.ExecContext(ctx, "DO SLEEP(60)")
		return err
	}).run()
	require.Equal(t, "completed 1\nfailed 0", db.Text("SELECT status, attempts FROM task_queue ORDER BY id"))
	require.Equal(t, "1", db.Text("SELECT n FROM effects"))
}

func TestHandlersSQLHasTheSessionThatItsDSNGives(t *testing.T) {
	t.Parallel()
	db := withEffects(t)
	db.Do("INSERT INTO task_queue () VALUES ()")
	var zone string
	newWorker(t, db, worker.Config{Drain: true, DSN: db.DSN + "?time_zone='%2B08:00'&clientFoundRows=true"}).
		handleTx(func(ctx context.Context, tx *sqlx.Tx, _ *job) error {
			return tx.GetContext(ctx, &zone, "SELECT @@time_zone")
		}).run()
	require.Equal(t, "+08:00", zone)
}

func TestEverythingWorksWithOnlyTheFourDataPrivileges(t *testing.T) {
	t.Parallel()
	db := withEffects(t)
	dsn := db.User("SELECT, INSERT, UPDATE, DELETE")
	db.Do("INSERT INTO task_queue_settings (queue, keep_seconds) VALUES ('default', 0)")
	db.Do("INSERT INTO task_queue (params, status, worker_id) VALUES (1, 'processing', 99)")
	_, err := producer.New(db.OpenDSN(dsn).DB).Enqueue(t.Context(), plain.New(2))
	require.NoError(t, err)
	w := newWorker(t, db, worker.Config{DSN: dsn, Lease: shortLease}).handleTx(func(_ context.Context, _ *sqlx.Tx, j *job) error {
		if j.Attempts == 1 {
			return worker.RetryAfter(1000, errBoom)
		}
		return nil
	}).start()
	db.Await("1\n2", "SELECT n FROM effects ORDER BY n")
	db.AwaitStatuses("")
	w.stop()
}

func TestAHandlerThatCommitsAndThenFailsIsNotRunAgain(t *testing.T) {
	t.Parallel()
	db := withEffects(t)
	db.Fill(1, "params", "n")
	newWorker(t, db, worker.Config{Drain: true}).handleTx(func(ctx context.Context, tx *sqlx.Tx, _ *job) error {
		_, err := tx.ExecContext(ctx, "DROP TABLE missing")
		return err
	}).run()
	require.Regexp(t, "(?s)^failed 1 the handler ended its transaction.*missing", db.Text("SELECT status, attempts, last_error FROM task_queue"))
	require.Equal(t, "1", db.Text("SELECT n FROM effects"))
}

func TestTheLoserOfADeadlockIsRetriedHoweverItWordsItsError(t *testing.T) {
	t.Parallel()
	db := withEffects(t)
	db.Do("CREATE TABLE pair (id INT PRIMARY KEY, n INT)")
	db.Do("INSERT INTO pair VALUES (1, 0), (2, 0)")
	db.Fill(2, "params", "n")
	var both sync.WaitGroup
	both.Add(2)
	newWorker(t, db, worker.Config{Drain: true}).handleTx(func(ctx context.Context, tx *sqlx.Tx, j *job) error {
		for i, id := range []int{j.Params, 3 - j.Params} {
			if _, err := tx.ExecContext(ctx, "UPDATE pair SET n = n + 1 WHERE id = ?", id); err != nil {
				return errBoom
			}
			if i == 0 && j.Attempts == 1 {
				both.Done()
				both.Wait()
			}
		}
		return nil
	}).run()
	require.Equal(t, "completed 3", db.Text("SELECT status, SUM(attempts) FROM task_queue GROUP BY status"))
	require.Equal(t, "2\n2", db.Text("SELECT n FROM pair"))
}

func TestAHandlersOwnDeadlineIsAnOrdinaryFailure(t *testing.T) {
	t.Parallel()
	db := withEffects(t)
	db.Fill(1, "params, max_attempts", "n, 2")
	newWorker(t, db, worker.Config{Drain: true}).handleTx(func(ctx context.Context, tx *sqlx.Tx, _ *job) error {
		ctx, cancel := context.WithTimeout(ctx, 20*time.Millisecond)
		defer cancel()
		_, err := tx.ExecContext(ctx, "DO SLEEP(5)")
		return err
	}).run()
	require.Equal(t, "failed 2 0 context deadline exceeded", db.Text("SELECT status, attempts, rescues, last_error FROM task_queue"))
}

func TestAStatementThatOutlastsItsJobIsEndedOnTheServer(t *testing.T) {
	t.Parallel()
	db := withEffects(t)
	db.Do("CREATE TABLE one (id INT PRIMARY KEY) SELECT 1 AS id")
	db.Fill(1, "params, max_attempts, timeout_seconds", "n, 1, 1")
	holder := db.MustBegin()
	defer holder.Rollback()
	holder.MustExec("DELETE FROM one")
	newWorker(t, db, worker.Config{DSN: db.DSN + "?innodb_lock_wait_timeout=3600"}).handleTx(func(ctx context.Context, tx *sqlx.Tx, _ *job) error {
		_, err := tx.ExecContext(ctx, "UPDATE one SET id = 2")
		return err
	}).start()
	db.AwaitStatuses("failed 1")
	db.Await("0", "SELECT COUNT(*) FROM information_schema.processlist WHERE db = DATABASE() AND info LIKE 'UPDATE one%'")
}

func TestAReadOnlyConnectionOfTheApplicationsPoolIsDroppedAndCostsNoAttempt(t *testing.T) {
	t.Parallel()
	db := withEffects(t)
	db.Fill(1, "params, max_attempts", "n, 1")
	pool := db.Open("")
	pool.MustExec("SET SESSION TRANSACTION READ ONLY")
	newWorker(t, db, worker.Config{Drain: true, DB: pool.DB}).handleTx(func(context.Context, *sqlx.Tx, *job) error { return nil }).run()
	require.Equal(t, "completed 1 2", db.Text("SELECT status, attempts, claims FROM task_queue"))
}
