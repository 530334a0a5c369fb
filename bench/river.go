package main

import (
	"context"
	"errors"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	riverqueue "github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
)

// Kind makes params River's job arguments.
func (params) Kind() string { return "bench" }

// riverClient is tuned as River's own bench command tunes it.
func riverClient(pool *pgxpool.Pool, slots int) (*riverqueue.Client[pgx.Tx], error) {
	workers := riverqueue.NewWorkers()
	riverqueue.AddWorker(workers, riverqueue.WorkFunc(func(context.Context, *riverqueue.Job[params]) error { return nil }))
	return riverqueue.NewClient(riverpgxv5.New(pool), &riverqueue.Config{
		FetchCooldown:     2 * time.Millisecond,
		FetchPollInterval: 20 * time.Millisecond,
		Queues:            map[string]riverqueue.QueueConfig{riverqueue.QueueDefault: {MaxWorkers: slots}},
		Workers:           workers,
		Logger:            warnings,
	})
}

// riverFill uses River's fastest insert, which is PostgreSQL's COPY.
func riverFill(ctx context.Context, client *riverqueue.Client[pgx.Tx], n int) error {
	jobs := make([]riverqueue.InsertManyParams, n)
	for i := range jobs {
		jobs[i].Args = newParams(i)
	}
	_, err := client.InsertManyFast(ctx, jobs)
	return err
}

// riverDrain times from Start until the last completion, which River announces after its commit.
func riverDrain(jobs, slots int) func(context.Context, *postgresServer) (float64, error) {
	return func(ctx context.Context, server *postgresServer) (float64, error) {
		return server.fresh(ctx, slots, func(pool *pgxpool.Pool, client *riverqueue.Client[pgx.Tx]) (float64, error) {
			if err := riverFill(ctx, client, jobs); err != nil {
				return 0, err
			}
			for _, statement := range []string{"VACUUM ANALYZE river_job", "CHECKPOINT"} {
				if _, err := pool.Exec(ctx, statement); err != nil {
					return 0, err
				}
			}
			completions, unsubscribe := client.SubscribeConfig(&riverqueue.SubscribeConfig{
				ChanSize: jobs, Kinds: []riverqueue.EventKind{riverqueue.EventKindJobCompleted},
			})
			defer unsubscribe()
			rate, err := timed(jobs, func() error {
				if err := client.Start(ctx); err != nil {
					return err
				}
				for range jobs {
					select {
					case <-completions:
					case <-ctx.Done():
						return ctx.Err()
					}
				}
				return nil
			})
			return rate, errors.Join(err, client.Stop(ctx))
		}, jobs, "SELECT COUNT(*) FROM river_job WHERE state = 'completed'")
	}
}

func riverBulk(ctx context.Context, server *postgresServer) (float64, error) {
	return server.fresh(ctx, 1, func(_ *pgxpool.Pool, client *riverqueue.Client[pgx.Tx]) (float64, error) {
		return timed(backlog, func() error { return riverFill(ctx, client, backlog) })
	}, backlog, "SELECT COUNT(*) FROM river_job")
}

func riverSingles(jobs, goroutines int, unique bool) func(context.Context, *postgresServer) (float64, error) {
	return func(ctx context.Context, server *postgresServer) (float64, error) {
		return server.fresh(ctx, 1, func(_ *pgxpool.Pool, client *riverqueue.Client[pgx.Tx]) (float64, error) {
			return spread(jobs, goroutines, func(i int) error {
				_, err := client.Insert(ctx, newParams(i), &riverqueue.InsertOpts{UniqueOpts: riverqueue.UniqueOpts{ByArgs: unique}})
				return err
			})
		}, jobs, "SELECT COUNT(*) FROM river_job")
	}
}
