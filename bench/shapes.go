package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/worker"
)

// rowsOf returns the statements that add so many hundred thousand jobs to the queue, with one more column set.
func rowsOf(hundredThousands int, column, value string) []string {
	return slices.Repeat([]string{`INSERT INTO task_queue (kind, params, ` + column + `)
		SELECT 'bench', JSON_OBJECT('n', n, 'text', REPEAT('x', 68)), ` + value + ` FROM ` + testdb.Numbers(100_000)}, hundredThousands)
}

func crowdScenario(s *servers) scenario {
	const jobs = 100_000
	finished, delayed := noOps(jobs), noOps(jobs)
	finished.crowd, delayed.crowd = rowsOf(100, "status", "'completed'"), rowsOf(10, "delay_seconds", "86400 + n")
	return s.variants("drain 100000 no-op jobs with 2000 slots, in a crowded table",
		variant{"empty", "", quernDrain(noOps(jobs), 2000)},
		variant{"10 million finished", "empty", quernDrain(finished, 2000)},
		variant{"a million delayed", "empty", quernDrain(delayed, 2000)})
}

func shapeScenario(s *servers) scenario {
	const jobs = 100_000
	simple, queues, priorities := noOps(jobs), noOps(jobs), noOps(jobs)
	queues.queues = 100
	priorities.option = func(int) quern.Option { return quern.Priority(rand.Uint32N(1000)) }
	processes := simple.on(func(ctx context.Context, db mysqlDatabase) (figures, error) {
		processes, err := spread(8, 8, func(int) error {
			_, err := process{DSN: db.dsn, Slots: 2000 / 8}.run(ctx)
			return err
		})
		return figures{processes[0] * jobs / 8}, err
	})
	distant := simple.on(func(ctx context.Context, db mysqlDatabase) (figures, error) {
		dsn, stop, err := delayRequests(db.dsn, 2*time.Millisecond)
		if err != nil {
			return nil, err
		}
		defer stop()
		return simple.drain(ctx, worker.Config{DSN: dsn, Concurrency: 2000})
	})
	return s.variants("drain 100000 no-op jobs with 2000 slots, in other shapes",
		variant{"simple", "", quernDrain(simple, 2000)},
		variant{"8 processes", "simple", processes},
		variant{"100 queues", "simple", quernDrain(queues, 2000)},
		variant{"1000 priorities", "simple", quernDrain(priorities, 2000)},
		variant{"2 ms away", "simple", distant})
}

func memoryScenario(s *servers) scenario {
	load := noOps(backlog)
	load.setUp = rowsOf(8, "priority", "1024")
	return scenario{
		name: "a worker with 100 slots runs 200000 of a million waiting jobs",
		contenders: s.each("Quern", load.on(func(ctx context.Context, db mysqlDatabase) (figures, error) {
			r, err := process{DSN: db.dsn, Slots: 100, Jobs: load.jobs}.run(ctx)
			return figures{float64(r.PeakKB) / 1024}, err
		})),
	}.in("MB at most").once()
}

// binlogScenario changes the worker's sessions as a server's settings would. MariaDB ships without a binary log.
func binlogScenario(s *servers, name string, load workload) scenario {
	with := func(setting string) onMySQL {
		return load.on(func(ctx context.Context, db mysqlDatabase) (figures, error) {
			return load.drain(ctx, worker.Config{DSN: db.dsn + "?" + setting, Concurrency: 100})
		})
	}
	return (&servers{mysql: s.mysql[:1]}).variants(fmt.Sprintf("drain %d %s with 100 slots, by binary log", load.jobs, name),
		variant{"full", "", with("binlog_row_image=FULL")},
		variant{"minimal", "full", with("binlog_row_image=MINIMAL")},
		variant{"none", "full", with("sql_log_bin=0")})
}

// outcomeScenario counts jobs, not runs: one that is released, or retried, runs twice.
func outcomeScenario(s *servers) scenario {
	const jobs = 30_000
	firstTime := func(err error) onMySQL {
		return noOps(jobs).on(func(ctx context.Context, db mysqlDatabase) (figures, error) {
			load, ran := noOps(jobs), make([]atomic.Bool, jobs+1)
			load.handle = func(job *worker.Job[params]) error {
				if ran[job.Params.N].Swap(true) {
					return nil
				}
				return err
			}
			return load.drain(ctx, logged(db))
		})
	}
	failing := noOps(jobs)
	failing.handle = func(*worker.Job[params]) error { return worker.Permanent(errors.New("no such user")) }
	failing.done = `SELECT COUNT(*) FROM task_queue WHERE status = 'failed'`
	return s.variants("drain 30000 jobs with 100 slots, by outcome",
		variant{"completed", "", quernDrain(noOps(jobs), 100)},
		variant{"failed", "completed", failing.on(func(ctx context.Context, db mysqlDatabase) (figures, error) { return failing.drain(ctx, logged(db)) })},
		variant{"released once", "completed", firstTime(worker.Release(0))},
		variant{"retried once", "completed", firstTime(worker.RetryAfter(time.Millisecond, errors.New("try again")))})
}

// logged is a config whose log is formatted, and then dropped.
func logged(db mysqlDatabase) worker.Config {
	return worker.Config{DSN: db.dsn, Concurrency: 100, Logger: slog.New(slog.NewTextHandler(io.Discard, nil))}
}
