package main

import (
	"context"
	"errors"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"golang.org/x/sync/errgroup"

	"github.com/quern-queue/quern/internal/trouble"
	"github.com/quern-queue/quern/producer"
)

const (
	trickle = 210 // jobs, of which the first
	warmUp  = 10  // do not count
)

func latencyScenario(s *servers) scenario {
	const byDefault = "River with its defaults"
	return scenario{
		name: "from an enqueue to the start in another process, at 20 jobs a second", units: []string{"ms, median", "ms, p99"},
		contenders: append(s.each("Quern", quernLatency, river, byDefault), s.river(river, riverLatency(true)), s.river(byDefault, riverLatency(false))),
	}
}

// stamped enqueues the jobs that p is to run, after pauses of mean, give or take half, and returns their latencies.
func stamped(ctx context.Context, p process, settle func() error, mean time.Duration, enqueue func(i int, job params) error) ([]float64, error) {
	var r report
	working, ctx := errgroup.WithContext(ctx)
	p.Stamped, p.Slots = true, 10
	working.Go(func() (err error) {
		r, err = p.run(ctx)
		return err
	})
	working.Go(func() error {
		trouble.Sleep(ctx, time.Second)
		err := settle()
		for i := 0; i < p.Jobs && err == nil; i++ {
			trouble.Sleep(ctx, mean/2+rand.N(mean))
			err = enqueue(i, newParams(int(time.Now().UnixNano())))
		}
		return err
	})
	err := working.Wait()
	return r.Latencies, err
}

func trickled(ctx context.Context, p process, enqueue func(params) error) (figures, error) {
	p.Jobs = trickle
	latencies, err := stamped(ctx, p, ctx.Err, time.Second/20, func(_ int, job params) error { return enqueue(job) })
	if err != nil {
		return nil, err
	}
	return figures{median(latencies[warmUp:]), percentile(latencies[warmUp:], 99)}, nil
}

func quernLatency(ctx context.Context, server *mysqlServer) (figures, error) {
	return server.fresh(ctx, noOps(trickle).outcome(), func(db mysqlDatabase) (figures, error) {
		p := producer.New(db.DB)
		return trickled(ctx, process{DSN: db.dsn}, func(job params) error {
			_, err := p.Enqueue(ctx, bench.New(job))
			return err
		})
	})
}

func riverLatency(isTuned bool) onPostgres {
	config := riverConfig(1, nothing)
	if isTuned { // the cooldown also limits how often a producer notifies
		tuned(config)
	}
	return withRiver(config, riverCompleted(trickle), func(ctx context.Context, pool *pgxpool.Pool, client *riverClient) (figures, error) {
		return trickled(ctx, process{DSN: pool.Config().ConnString(), River: true, Tuned: isTuned}, func(job params) error {
			_, err := client.Insert(ctx, job, nil)
			return err
		})
	})
}

func idleScenario(s *servers) scenario {
	return scenario{name: "an idle worker with 20 queues", contenders: s.each("Quern", quernIdle)}.in("statements/s", "ms at most").once()
}

// quernIdle counts a worker's statements for ten seconds, and then gives it a few jobs, far apart.
func quernIdle(ctx context.Context, server *mysqlServer) (figures, error) {
	load := noOps(8)
	load.queues = 20
	return server.fresh(ctx, load.outcome(), func(db mysqlDatabase) (figures, error) {
		var before, after float64
		count := func(into *float64) error {
			return db.QueryRowContext(ctx, "SHOW GLOBAL STATUS LIKE 'Questions'").Scan(new(string), into)
		}
		settle := func() error {
			trouble.Sleep(ctx, time.Second)
			err := count(&before)
			trouble.Sleep(ctx, 10*time.Second)
			return errors.Join(err, count(&after))
		}
		p, kinds := producer.New(db.DB), load.kinds()
		latencies, err := stamped(ctx, process{DSN: db.dsn, Queues: load.queues, Jobs: load.jobs}, settle, 2*time.Second, func(i int, job params) error {
			_, err := p.Enqueue(ctx, kinds[i].New(job))
			return err
		})
		if err != nil {
			return nil, err
		}
		return figures{(after - before - 1) / 10, slices.Max(latencies)}, nil
	})
}
