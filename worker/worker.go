// Package worker runs jobs: register a handler for each kind with [Handle] or [HandleTx], then call [Worker.Run].
package worker

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jmoiron/sqlx"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/dsn"
	"github.com/quern-queue/quern/internal/node"
	"github.com/quern-queue/quern/internal/store"
)

var errAborted = errors.New("the worker is shutting down")

// Worker claims jobs and passes them to its handlers.
type Worker struct {
	sessions *store.Sessions
	config   Config
	db       *sqlx.DB
	closeDB  func()
	handlers map[string]*handler
	mistakes []error // in registrations; Run reports them
	started  atomic.Bool

	stopped, aborted context.Context
	stop, abort      context.CancelFunc
}

// New returns a worker. It checks the config but does not connect yet.
func New(config Config) (*Worker, error) {
	config, err := config.resolve()
	if err != nil {
		return nil, err
	}
	connector, err := dsn.Connector(config.MySQL, config.Logger)
	if err != nil {
		return nil, err
	}
	sessions := &store.Sessions{Connector: connector, Worker: store.NewWorkerID(), Patience: config.Lease}
	db, closeDB := dsn.UsersPool(config.DB, sessions)
	w := &Worker{sessions: sessions, config: config, db: sqlx.NewDb(db, "mysql"), closeDB: closeDB, handlers: map[string]*handler{}}
	w.aborted, w.abort = context.WithCancel(context.Background())
	w.stopped, w.stop = context.WithCancel(w.aborted)
	return w, nil
}

// DB returns the pool for handlers' own SQL: Config.DB, or else one that the worker closes when Run returns.
func (w *Worker) DB() *sqlx.DB { return w.db }

// Kind returns the kind of that name with the defaults that its handler was registered with, or with none if the
// worker has no such handler.
func (w *Worker) Kind(name string) quern.Kind[quern.Raw] {
	if h, ok := w.handlers[name]; ok {
		return h.kind
	}
	return quern.Define[quern.Raw](name)
}

// Stop makes the worker stop claiming, and Run return once its jobs have finished. Unlike the end of Run's context,
// it lets them take longer than Config.ShutdownTimeout.
func (w *Worker) Stop() { w.stop() }

// Abort stops the worker without waiting for its jobs: their contexts end, and those that then return an error, or do
// not return within a few seconds, are handed back without spending an attempt.
func (w *Worker) Abort() { w.abort() }

// Run works until ctx ends, then stops claiming, lets running jobs finish, commits their results and returns nil.
// It does the same when someone runs "quern workers restart", so that a supervisor can start the new code.
// Handlers' contexts have the values of ctx, but do not end with it. A worker runs once.
//
// While the database is away Run logs that and waits. It returns an error for what waiting cannot mend, such as a
// wrong password or a missing schema.
func (w *Worker) Run(ctx context.Context) error {
	if w.started.Swap(true) {
		return errors.New("this worker has run already: make another with worker.New")
	}
	defer w.closeDB()
	if err := errors.Join(w.mistakes...); err != nil {
		return err
	}
	if len(w.handlers) == 0 {
		return errors.New("the worker has no handlers: register one with worker.Handle")
	}
	s, err := store.Open(w.config.MySQL, node.Connections, w.config.Lease, w.config.Logger)
	if err != nil {
		return err
	}
	defer s.Close()

	defer w.abortAfterTimeout(ctx)()
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(w.stopped, stop)()
	n, err := node.Start(ctx, w.nodeConfig(s))
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	defer context.AfterFunc(n.Trouble.Failed(), stop)()
	defer w.abortAfterTimeout(n.Trouble.Failed())()
	w.config.Logger.Info("worker started", "id", n.ID, "queues", n.Queues, "concurrency", n.Slots)

	slots := newSlots(w, n)
	watching, stopWatching := context.WithCancel(context.Background())
	var watchdog sync.WaitGroup
	watchdog.Go(func() { slots.watch(watching) })

	feed := n.Feed()
	if w.config.Once {
		n.CatchUp(ctx) // or it would find nothing where a job is only waiting to be let through
	}
	w.claim(ctx, feed, slots)
	stop()
	feed.Close()
	w.finish(slots)

	stopWatching()
	watchdog.Wait()
	return w.close(n)
}

// abortAfterTimeout aborts the worker when ctx has been over for the shutdown timeout, unless release is called first.
func (w *Worker) abortAfterTimeout(ctx context.Context) (release func() bool) {
	return context.AfterFunc(ctx, func() {
		if w.config.ShutdownTimeout > 0 {
			time.AfterFunc(w.config.ShutdownTimeout, w.abort)
		}
	})
}

func (w *Worker) nodeConfig(s *store.Store) node.Config {
	config := node.Config{
		Sessions: w.sessions, Store: s, Log: w.config.Logger, Lease: w.config.Lease, Slots: w.config.Concurrency,
		Strict: len(w.config.Queues) > 0, Timeouts: map[string]time.Duration{},
		Restart: sync.OnceFunc(func() {
			w.config.Logger.Info("asked to restart: stopping once the running jobs have finished")
			w.Stop()
		}),
	}
	declared := map[string]bool{quern.DefaultQueue: true}
	for name, h := range w.handlers {
		config.Timeouts[name] = h.timeout
		declared[h.queue] = true
	}
	config.Queues = slices.Sorted(maps.Keys(declared))
	if config.Strict {
		config.Queues = nil
		for _, queue := range w.config.Queues {
			if !slices.Contains(config.Queues, queue) {
				config.Queues = append(config.Queues, queue)
			}
		}
	}
	return config
}

// claim keeps the slots supplied until it is time to stop.
func (w *Worker) claim(ctx context.Context, feed *node.Feed, slots *slots) {
	for {
		demand, ok := slots.awaitDemand(ctx)
		if !ok {
			return
		}
		jobs, idle := feed.Next(ctx, demand)
		slots.add(jobs)
		if idle && (w.config.Once || w.config.Drain && feed.Drained(ctx, w.config.DrainHorizon)) {
			return
		}
	}
}

// finish hands back the jobs that have not started and waits for the others.
func (w *Worker) finish(slots *slots) {
	if running := slots.close(); running > 0 {
		w.config.Logger.Info("stopping: waiting for running jobs", "jobs", running)
	}
	defer context.AfterFunc(w.aborted, func() { slots.node.CancelAll(errAborted) })()
	slots.awaitEmpty()
}

// close commits the last results. After an abort it gives an absent server only a moment.
func (w *Worker) close(n *node.Node) error {
	ctx, giveUp := context.WithCancel(context.Background())
	defer giveUp()
	defer context.AfterFunc(w.aborted, func() { time.AfterFunc(grace, giveUp) })()
	err := n.Close(ctx)
	if err == nil {
		w.config.Logger.Info("worker stopped", "id", n.ID)
	}
	return err
}
