//go:build soak

package e2e_test

import (
	"context"
	"log/slog"
	"runtime"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/e2e/ledger"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/worker"
)

// The worker is in this process, so that its heap and goroutines can be read. The claim's time comes from
// performance_schema, which takes MySQL.
func TestTenMinutesOfSteadyLoadStayFlat(t *testing.T) {
	db := testdb.Private(t)
	db.Do("INSERT INTO task_queue_settings (queue, keep_seconds, keep_failed_seconds) VALUES ('default', 20, 20)")
	w, err := worker.New(worker.Config{DSN: db.DSN, Concurrency: 100, Logger: slog.New(slog.DiscardHandler)})
	require.NoError(t, err)
	worker.Handle(w, plainKind, func(_ context.Context, job *worker.Job[ledger.Params]) error {
		if job.Attempts <= job.Params.Fail {
			return assert.AnError
		}
		return nil
	})
	worker.HandleTx(w, txKind, func(context.Context, *sqlx.Tx, *worker.Job[ledger.Params]) error { return nil })

	ctx, stop := context.WithCancel(t.Context())
	group, ctx := errgroup.WithContext(ctx)
	defer func() {
		stop()
		require.NoError(t, group.Wait())
	}()
	group.Go(func() error { return w.Run(ctx) })
	group.Go(func() error { // 2,000 jobs a second
		tasks := []quern.Task{
			txKind.New(ledger.Params{}), plainKind.New(ledger.Params{}, quern.Delay(time.Second)),
			plainKind.New(ledger.Params{Fail: 1}), plainKind.New(ledger.Params{Fail: 1}, quern.MaxAttempts(1)),
		}
		for len(tasks) < 50 {
			tasks = append(tasks, plainKind.New(ledger.Params{}))
		}
		p := producer.New(db.DB.DB)
		for tick := time.Tick(25 * time.Millisecond); ctx.Err() == nil; <-tick {
			if _, err := p.EnqueueMany(context.Background(), tasks); err != nil {
				return err
			}
		}
		return nil
	})

	type sample struct{ heapKB, goroutines, connections, rows, claimMicros int }
	var samples []sample
	for minute := 1; minute <= 10; minute++ {
		db.Do("TRUNCATE performance_schema.events_statements_summary_by_digest")
		time.Sleep(time.Minute)
		runtime.GC()
		var memory runtime.MemStats
		runtime.ReadMemStats(&memory)
		samples = append(samples, sample{
			int(memory.HeapAlloc >> 10), runtime.NumGoroutine(),
			db.Int("SELECT COUNT(*) FROM information_schema.processlist"), db.Int("SELECT COUNT(*) FROM task_queue"),
			db.Int("SELECT SUM(sum_timer_wait) DIV SUM(count_star) DIV 1000000 FROM performance_schema.events_statements_summary_by_digest " +
				"WHERE digest_text LIKE 'SELECT `id` , `kind` , `priority`%'"),
		})
		t.Logf("minute %2d: %+v, %d jobs so far", minute, samples[minute-1], db.Int("SELECT MAX(id) FROM task_queue"))
	}
	early, late := samples[1], samples[9]
	assert.Less(t, late.heapKB, early.heapKB+2048)
	assert.Less(t, late.goroutines, early.goroutines+30)
	assert.Less(t, late.connections, early.connections+10)
	assert.Less(t, late.rows, early.rows*3/2)
	assert.Less(t, late.claimMicros, early.claimMicros*3/2)
}
