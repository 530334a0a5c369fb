package worker

import (
	"cmp"
	"database/sql"
	"errors"
	"fmt"
	"log/slog"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/dsn"
	"github.com/quern-queue/quern/internal/node"
)

// Config describes a worker. Only DSN, or MySQL in its place, is required.
type Config struct {
	// DSN names the database, in the Go driver's form or as a mysql:// URL. The worker opens a small pool of its own
	// for claims, heartbeats and results, so that handlers cannot starve it.
	DSN string
	// MySQL takes the place of DSN when a string cannot say it all, as with a TLS configuration or expiring passwords.
	MySQL *mysql.Config
	// DB is the pool for HandleTx. It must reach the same database. The default is a second pool, of 16 connections,
	// with the options that the DSN gives. Only in that pool can Quern end the transactions of a worker that has frozen
	// or whose connection has gone silent; in this one they hold their locks until the server notices.
	DB *sql.DB

	// Concurrency is the number of jobs that may run at once. The default is 10.
	Concurrency int
	// Queues are the only ones to serve, each only while those before it have nothing ready. By default the worker
	// serves, in turn, the queues of its handlers' kinds and "default".
	Queues []string
	// Middleware wraps every handler. The first is the outermost.
	Middleware []Middleware
	// Logger gets failures at the levels Warn and Error, and each completion at Debug. The default is slog.Default().
	Logger *slog.Logger

	// Lease is how long the worker may go without reaching the database before its jobs are given to others.
	// A shorter one brings a killed worker's jobs back sooner, and lets a shorter outage interrupt running jobs.
	// The default is 25 s.
	Lease time.Duration
	// ShutdownTimeout is how long running jobs get to finish once Run's context has ended, before the worker acts as
	// if Abort had been called. The default, 0, is no limit.
	ShutdownTimeout time.Duration

	// Drain stops the worker once no job that it could run is pending, processing, about to be unblocked, or a retry
	// due within DrainHorizon. That is a minute by default, and none if it is negative.
	Drain        bool
	DrainHorizon time.Duration
	// MaxJobs stops the worker after it has run this many attempts. The default, 0, is no limit.
	MaxJobs int
	// Once stops the worker after one job, or at once if none is ready.
	Once bool
}

// resolve checks the config and fills in its defaults.
func (c Config) resolve() (Config, error) {
	const maxConcurrency = 100_000
	switch {
	case c.Concurrency < 0 || c.Concurrency > maxConcurrency:
		return c, fmt.Errorf("concurrency is %d: it must be from 1 to %d", c.Concurrency, maxConcurrency)
	case c.ShutdownTimeout < 0 || c.MaxJobs < 0:
		return c, errors.New("the shutdown timeout and the maximum of jobs cannot be negative: 0 is no limit")
	}
	for _, queue := range c.Queues {
		if err := quern.ValidateName(queue); err != nil {
			return c, fmt.Errorf("queue: %w", err)
		}
	}
	var err error
	if c.MySQL, err = dsn.Resolve(c.DSN, c.MySQL); err != nil {
		return c, err
	}
	if c.Lease, err = node.ResolveLease(c.Lease); err != nil {
		return c, err
	}
	if c.Once {
		c.MaxJobs = 1
	}
	c.DrainHorizon = max(cmp.Or(c.DrainHorizon, time.Minute), 0)
	c.Concurrency = cmp.Or(c.Concurrency, 10)
	c.Logger = cmp.Or(c.Logger, slog.Default())
	return c, nil
}
