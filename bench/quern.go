package main

import (
	"context"
	"errors"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"

	"github.com/quern-queue/quern/handlers"
	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/worker"
)

var warnings = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))

// worker returns one for the workload's jobs.
func (w workload) worker(config worker.Config) (*worker.Worker, error) {
	if config.Logger == nil {
		config.Logger = warnings
	}
	made, err := worker.New(config)
	if err != nil {
		return nil, err
	}
	if w.statement != "" {
		return made, handlers.SQL(made, bench.Raw(), []string{strings.Replace(w.statement, "?", ":n", 1)})
	}
	for _, kind := range w.kinds() {
		worker.Handle(made, kind, func(_ context.Context, job *worker.Job[params]) error { return w.handle(job) })
	}
	return made, nil
}

// drain times a worker's whole Run, from before it connects until after its last result is committed.
func (w workload) drain(ctx context.Context, config worker.Config) (figures, error) {
	config.Drain = true
	made, err := w.worker(config)
	if err != nil {
		return nil, err
	}
	return timed(w.jobs, func() error { return made.Run(ctx) })
}

// on measures in a database that holds the workload's jobs.
func (w workload) on(measure func(context.Context, mysqlDatabase) (figures, error)) onMySQL {
	return func(ctx context.Context, server *mysqlServer) (figures, error) {
		return server.crowded(ctx, w.crowd, w.outcome(), func(db mysqlDatabase) (figures, error) {
			if err := w.fill(ctx, db); err != nil {
				return nil, err
			}
			return measure(ctx, db)
		})
	}
}

func quernDrain(load workload, slots int) onMySQL {
	return load.on(func(ctx context.Context, db mysqlDatabase) (figures, error) {
		return load.drain(ctx, worker.Config{DSN: db.dsn, Concurrency: slots})
	})
}

func quernSteady(ctx context.Context, server *mysqlServer) (figures, error) {
	return server.fresh(ctx, noOps(backlog).outcome(), func(db mysqlDatabase) (figures, error) {
		load, flow, p := noOps(steadyPiece), newSteadyFlow(), producer.New(db.DB)
		load.handle = func(*worker.Job[params]) error { return flow.handled() }
		w, err := load.worker(worker.Config{DSN: db.dsn, Concurrency: 2000})
		if err != nil {
			return nil, err
		}
		return timed(backlog, func() error {
			working, ctx := errgroup.WithContext(ctx)
			working.Go(func() error { return w.Run(ctx) })
			err := flow.run(ctx, func() error { return load.enqueue(ctx, p) })
			w.Stop()
			return errors.Join(err, working.Wait())
		})
	})
}

func (w workload) enqueue(ctx context.Context, p *producer.Producer) error {
	_, err := p.EnqueueMany(ctx, w.tasks())
	return err
}

func enqueued(jobs int) outcome { return outcome{jobs, "SELECT COUNT(*) FROM task_queue"} }

func quernBulk(load workload) onMySQL {
	return func(ctx context.Context, server *mysqlServer) (figures, error) {
		return server.fresh(ctx, enqueued(load.jobs), func(db mysqlDatabase) (figures, error) {
			return timed(load.jobs, func() error { return load.enqueue(ctx, producer.New(db.DB)) })
		})
	}
}

func quernSingles(jobs, goroutines int, unique bool) onMySQL {
	return func(ctx context.Context, server *mysqlServer) (figures, error) {
		return server.fresh(ctx, enqueued(jobs), func(db mysqlDatabase) (figures, error) {
			p := producer.New(db.DB)
			return spread(jobs, goroutines, func(i int) error {
				task := bench.New(newParams(i))
				if unique {
					task.UniqueKey = strconv.Itoa(i)
				}
				_, err := p.Enqueue(ctx, task)
				return err
			})
		})
	}
}
