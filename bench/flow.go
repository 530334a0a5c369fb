package main

import (
	"context"
	"fmt"
	"strconv"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/worker"
)

func ordered(jobs int) workload {
	load := noOps(jobs)
	load.option = func(i int) quern.Option { return quern.OrderKey(strconv.Itoa(i % 1000)) }
	return load
}

func flowScenario(s *servers) scenario {
	const jobs = 100_000
	batch := noOps(jobs)
	batch.batch, batch.done = true, "SELECT completed FROM task_batch_summary WHERE status = 'succeeded'"
	return s.variants("flow control: drain 100000 no-op jobs with 2000 slots",
		variant{"plain", "", quernDrain(noOps(jobs), 2000)},
		variant{"batch", "plain", quernDrain(batch, 2000)},
		variant{"1000 order keys", "plain", quernDrain(ordered(jobs), 2000)})
}

func longLineScenario(s *servers) scenario {
	behindLine := func(load workload) workload {
		load.crowd = []string{
			fmt.Sprintf(`INSERT INTO task_queue (kind, order_key) SELECT 'bench', 'long' FROM %s`, testdb.Numbers(1_000_000)),
			`UPDATE task_queue SET status = 'failed' WHERE id = 1`,
			`INSERT INTO task_holders SELECT gate, id FROM task_queue WHERE id = 1`,
		}
		return load
	}
	return s.variants("drain beside a million jobs that wait behind one key",
		variant{"plain", "", quernDrain(noOps(100_000), 2000)},
		variant{"plain, line", "plain", quernDrain(behindLine(noOps(100_000)), 2000)},
		variant{"ordered", "", quernDrain(ordered(50_000), 2000)},
		variant{"ordered, line", "ordered", quernDrain(behindLine(ordered(50_000)), 2000)})
}

func rateScenario(s *servers) scenario {
	const every = time.Second / 200
	keyed := noOps(1000)
	keyed.option = func(int) quern.Option { return quern.LimitKey("k", quern.Limits{Every: every}) }
	return s.variants("a rate of 200/s over four workers", variant{"queue", "", quernRate(noOps(1000), every)}, variant{"key", "", quernRate(keyed, 0)}).once()
}

// quernRate returns the rate from the first completion to the last.
func quernRate(load workload, queueEvery time.Duration) onMySQL {
	return load.on(func(ctx context.Context, db mysqlDatabase) (figures, error) {
		if _, err := admin.New(db.DB).SetQueue(ctx, quern.DefaultQueue, admin.QueueChange{Every: &queueEvery}); err != nil {
			return nil, err
		}
		_, err := spread(4, 4, func(int) error {
			_, err := load.drain(ctx, worker.Config{DSN: db.dsn})
			return err
		})
		if err != nil {
			return nil, err
		}
		var rate float64
		err = db.QueryRowContext(ctx, `
			SELECT (COUNT(*) - 1) * 1e6 / TIMESTAMPDIFF(MICROSECOND, MIN(updated_at), MAX(updated_at)) FROM task_queue`).Scan(&rate)
		return figures{rate}, err
	})
}
