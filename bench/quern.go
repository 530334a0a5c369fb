package main

import (
	"context"
	"log/slog"
	"os"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/worker"
)

var (
	noop     = quern.Define[params]("noop")
	warnings = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))
)

func noopTasks(n int) []quern.Task {
	tasks := make([]quern.Task, n)
	for i := range tasks {
		tasks[i] = noop.New(newParams(i))
	}
	return tasks
}

// quernDrain times the worker's whole Run, from before it connects until its last result is committed.
func quernDrain(jobs, slots int) func(context.Context, *mysqlServer) (float64, error) {
	return func(ctx context.Context, server *mysqlServer) (float64, error) {
		return server.fresh(ctx, func(db mysqlDatabase) (float64, error) {
			if _, err := producer.New(db.DB).EnqueueMany(ctx, noopTasks(jobs)); err != nil {
				return 0, err
			}
			w, err := worker.New(worker.Config{DSN: db.dsn, Concurrency: slots, Drain: true, Logger: warnings})
			if err != nil {
				return 0, err
			}
			worker.Handle(w, noop, func(context.Context, *worker.Job[params]) error { return nil })
			return timed(jobs, func() error { return w.Run(ctx) })
		}, jobs, "SELECT COUNT(*) FROM task_queue WHERE status = 'completed'")
	}
}

func quernBulk(ctx context.Context, server *mysqlServer) (float64, error) {
	return server.fresh(ctx, func(db mysqlDatabase) (float64, error) {
		return timed(backlog, func() error {
			_, err := producer.New(db.DB).EnqueueMany(ctx, noopTasks(backlog))
			return err
		})
	}, backlog, "SELECT COUNT(*) FROM task_queue")
}

func quernSingles(jobs, goroutines int) func(context.Context, *mysqlServer) (float64, error) {
	return func(ctx context.Context, server *mysqlServer) (float64, error) {
		return server.fresh(ctx, func(db mysqlDatabase) (float64, error) {
			p := producer.New(db.DB)
			return spread(jobs, goroutines, func(i int) error {
				_, err := p.Enqueue(ctx, noop.New(newParams(i)))
				return err
			})
		}, jobs, "SELECT COUNT(*) FROM task_queue")
	}
}
