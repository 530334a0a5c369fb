// Package scheduler enqueues jobs on cron schedules.
//
// Any number of processes may run the same schedules. Each tick enqueues exactly once, because its jobs and the
// schedule's position commit together, and only the database's clock says when it is due.
package scheduler

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"log/slog"
	"sync"
	"time"

	"github.com/go-sql-driver/mysql"

	"github.com/quern-queue/quern/internal/dsn"
	"github.com/quern-queue/quern/internal/node"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/trouble"
	"github.com/quern-queue/quern/producer"
)

// Config describes a scheduler. Only DSN, or MySQL in its place, is required.
type Config struct {
	// DSN names the database, in the Go driver's form or as a mysql:// URL.
	DSN string
	// MySQL takes the place of DSN when a string cannot say it all.
	MySQL *mysql.Config
	// DB is the pool for ForEach queries. The default is one of 16 connections, with the options that the DSN gives.
	DB *sql.DB
	// Middleware wraps what the ticks enqueue.
	Middleware []producer.Middleware
	// Logger gets each tick at the level Info, and failures at Error. The default is slog.Default().
	Logger *slog.Logger
	// Lease is how long a process that has frozen or died can hold up a schedule. The default is 25 s.
	Lease time.Duration
}

// Scheduler runs schedules.
type Scheduler struct {
	config  Config
	plans   map[string]*plan
	store   *store.Store
	db      *sql.DB
	closeDB func()

	caughtUp     chan struct{}
	noteCaughtUp func()
	stopped      context.Context
	stop         context.CancelFunc
}

// New returns a scheduler, which the caller must Close. It refuses a schedule that is invalid or never fires.
// It does not connect yet.
func New(config Config, schedules ...Schedule) (_ *Scheduler, err error) {
	if config.MySQL, err = dsn.Resolve(config.DSN, config.MySQL); err != nil {
		return nil, err
	}
	if config.Lease, err = node.ResolveLease(config.Lease); err != nil {
		return nil, err
	}
	config.Logger = cmp.Or(config.Logger, slog.Default())
	s := &Scheduler{config: config, plans: map[string]*plan{}, caughtUp: make(chan struct{})}
	s.noteCaughtUp = sync.OnceFunc(func() { close(s.caughtUp) })
	s.stopped, s.stop = context.WithCancel(context.Background())
	for _, schedule := range schedules {
		if s.plans[schedule.Name] != nil {
			return nil, fmt.Errorf("two schedules are named %q: rename one", schedule.Name)
		}
		if s.plans[schedule.Name], err = compile(schedule); err != nil {
			return nil, fmt.Errorf("schedule %.60q: %w", schedule.Name, err)
		}
	}
	// A tick with a fan-out holds a connection for as long as that takes, and must hold up no other schedule.
	connections := 4
	for _, p := range s.plans {
		if p.fansOut() {
			connections++
		}
	}
	connector, err := dsn.Connector(config.MySQL, config.Logger)
	if err != nil {
		return nil, err
	}
	if s.store, err = store.Open(config.MySQL, connections, config.Lease, config.Logger); err != nil {
		return nil, err
	}
	s.db, s.closeDB = dsn.UsersPool(config.DB, connector)
	return s, nil
}

// Close closes the scheduler's own pools.
func (s *Scheduler) Close() error {
	s.closeDB()
	return s.store.Close()
}

// CaughtUp is closed once Run has dealt with the ticks that were due when it started.
func (s *Scheduler) CaughtUp() <-chan struct{} { return s.caughtUp }

// Stop makes Run return once the ticks that are under way have been enqueued.
func (s *Scheduler) Stop() { s.stop() }

// Run enqueues each tick until ctx ends, and then returns nil. A tick that is under way is rolled back, and stays due.
//
// A tick that fails is logged, noted in task_schedules and tried again. While the database is away Run waits.
// It returns an error for what waiting cannot mend, such as a wrong password or a missing schema.
func (s *Scheduler) Run(ctx context.Context) error {
	reporter := trouble.NewReporter(s.config.Logger)
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(reporter.Failed(), stop)()
	idle, stopWhenIdle := context.WithCancel(ctx)
	defer stopWhenIdle()
	defer context.AfterFunc(s.stopped, stopWhenIdle)()

	var started time.Time
	err := reporter.Persist(idle, "connect", func(ctx context.Context) (err error) {
		if _, err = s.store.Check(ctx); err == nil {
			started, err = s.store.Now(ctx)
		}
		return err
	})
	if err == nil {
		s.config.Logger.Info("scheduler started", "schedules", len(s.plans))
		var tenders, behind sync.WaitGroup
		for _, p := range s.plans {
			behind.Add(1)
			t := &tender{Scheduler: s, plan: p, started: started, trouble: reporter, caughtUp: sync.OnceFunc(behind.Done)}
			tenders.Go(func() { t.run(ctx, idle) })
		}
		behind.Wait()
		s.noteCaughtUp()
		<-idle.Done()
		tenders.Wait()
	}
	return context.Cause(reporter.Failed())
}
