package main

import (
	"context"
	"log/slog"
	"os"
	"strconv"
	"strings"

	"github.com/quern-queue/quern/handlers"
	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/worker"
)

var warnings = slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn}))

// quernDrain times the worker's whole Run, from before it connects until after its last result is committed.
func quernDrain(load workload, slots int) func(context.Context, *mysqlServer) (float64, error) {
	return func(ctx context.Context, server *mysqlServer) (float64, error) {
		return server.fresh(ctx, func(db mysqlDatabase) (float64, error) {
			if err := load.fill(ctx, db); err != nil {
				return 0, err
			}
			w, err := worker.New(worker.Config{DSN: db.dsn, Concurrency: slots, Drain: true, Logger: warnings})
			if err != nil {
				return 0, err
			}
			if load.statement == "" {
				worker.Handle(w, bench, func(context.Context, *worker.Job[params]) error { return nil })
			} else if err := handlers.SQL(w, bench.Raw(), []string{strings.Replace(load.statement, "?", ":n", 1)}); err != nil {
				return 0, err
			}
			return timed(load.jobs, func() error { return w.Run(ctx) })
		}, load.jobs, load.done)
	}
}

func quernBulk(ctx context.Context, server *mysqlServer) (float64, error) {
	return server.fresh(ctx, func(db mysqlDatabase) (float64, error) {
		return timed(backlog, func() error {
			_, err := producer.New(db.DB).EnqueueMany(ctx, tasks(backlog))
			return err
		})
	}, backlog, "SELECT COUNT(*) FROM task_queue")
}

func quernSingles(jobs, goroutines int, unique bool) func(context.Context, *mysqlServer) (float64, error) {
	return func(ctx context.Context, server *mysqlServer) (float64, error) {
		return server.fresh(ctx, func(db mysqlDatabase) (float64, error) {
			p := producer.New(db.DB)
			return spread(jobs, goroutines, func(i int) error {
				task := bench.New(newParams(i))
				if unique {
					task.UniqueKey = strconv.Itoa(i)
				}
				_, err := p.Enqueue(ctx, task)
				return err
			})
		}, jobs, "SELECT COUNT(*) FROM task_queue")
	}
}
