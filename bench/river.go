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

type riverClient = riverqueue.Client[pgx.Tx]

// riverConfig has River's defaults.
func riverConfig(slots int, handle func(params) error) *riverqueue.Config {
	workers := riverqueue.NewWorkers()
	riverqueue.AddWorker(workers, riverqueue.WorkFunc(func(_ context.Context, job *riverqueue.Job[params]) error { return handle(job.Args) }))
	return &riverqueue.Config{
		Queues: map[string]riverqueue.QueueConfig{riverqueue.QueueDefault: {MaxWorkers: slots}}, Workers: workers, Logger: warnings,
	}
}

// tuned is config as River's own bench command tunes it. River takes no more than a job a slot in each cooldown, so
// with few slots it gets the shortest that it allows.
func tuned(config *riverqueue.Config) *riverqueue.Config {
	config.FetchCooldown, config.FetchPollInterval = 2*time.Millisecond, 20*time.Millisecond
	if config.Queues[riverqueue.QueueDefault].MaxWorkers <= 100 {
		config.FetchCooldown = riverqueue.FetchCooldownMin
	}
	return config
}

func nothing(params) error { return nil }

func withRiver(config *riverqueue.Config, want outcome, measure func(context.Context, *pgxpool.Pool, *riverClient) (figures, error)) onPostgres {
	return func(ctx context.Context, server *postgresServer) (figures, error) {
		return server.fresh(ctx, want, func(pool *pgxpool.Pool) (figures, error) {
			client, err := riverqueue.NewClient(riverpgxv5.New(pool), config)
			if err != nil {
				return nil, err
			}
			return measure(ctx, pool, client)
		})
	}
}

func riverCompleted(jobs int) outcome {
	return outcome{jobs, "SELECT COUNT(*) FROM river_job WHERE state = 'completed'"}
}

func riverEnqueued(jobs int) outcome { return outcome{jobs, "SELECT COUNT(*) FROM river_job"} }

// riverFill uses River's fastest insert, which is PostgreSQL's COPY.
func riverFill(ctx context.Context, client *riverClient, load workload) error {
	jobs := make([]riverqueue.InsertManyParams, load.jobs)
	for i := range jobs {
		jobs[i].Args = load.params(i)
	}
	_, err := client.InsertManyFast(ctx, jobs)
	return err
}

// riverWork times from Start until the last completion, which River announces after its commit.
func riverWork(ctx context.Context, client *riverClient, jobs int, meanwhile func() error) (figures, error) {
	completions, unsubscribe := client.SubscribeConfig(&riverqueue.SubscribeConfig{
		ChanSize: jobs, Kinds: []riverqueue.EventKind{riverqueue.EventKindJobCompleted},
	})
	defer unsubscribe()
	rate, err := timed(jobs, func() error {
		if err := client.Start(ctx); err != nil {
			return err
		}
		if err := meanwhile(); err != nil {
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
}

func riverDrain(load workload, slots int) onPostgres {
	return withRiver(tuned(riverConfig(slots, nothing)), riverCompleted(load.jobs), func(ctx context.Context, pool *pgxpool.Pool, client *riverClient) (figures, error) {
		if err := riverFill(ctx, client, load); err != nil {
			return nil, err
		}
		for _, statement := range []string{"VACUUM ANALYZE river_job", "CHECKPOINT"} {
			if _, err := pool.Exec(ctx, statement); err != nil {
				return nil, err
			}
		}
		return riverWork(ctx, client, load.jobs, ctx.Err)
	})
}

func riverSteady(ctx context.Context, server *postgresServer) (figures, error) {
	flow := newSteadyFlow()
	config := tuned(riverConfig(2000, func(params) error { return flow.handled() }))
	return withRiver(config, riverCompleted(backlog), func(ctx context.Context, _ *pgxpool.Pool, client *riverClient) (figures, error) {
		return riverWork(ctx, client, backlog, func() error {
			return flow.run(ctx, func() error { return riverFill(ctx, client, noOps(steadyPiece)) })
		})
	})(ctx, server)
}

func riverBulk(load workload) onPostgres {
	return withRiver(tuned(riverConfig(1, nothing)), riverEnqueued(load.jobs), func(ctx context.Context, _ *pgxpool.Pool, client *riverClient) (figures, error) {
		return timed(load.jobs, func() error { return riverFill(ctx, client, load) })
	})
}

func riverSingles(jobs, goroutines int, unique bool) onPostgres {
	return withRiver(tuned(riverConfig(1, nothing)), riverEnqueued(jobs), func(ctx context.Context, _ *pgxpool.Pool, client *riverClient) (figures, error) {
		return spread(jobs, goroutines, func(i int) error {
			_, err := client.Insert(ctx, newParams(i), &riverqueue.InsertOpts{UniqueOpts: riverqueue.UniqueOpts{ByArgs: unique}})
			return err
		})
	})
}
