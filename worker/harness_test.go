package worker_test

import (
	"cmp"
	"context"
	"log/slog"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/producer"
	"github.com/quern-queue/quern/worker"
)

func TestMain(m *testing.M) { testdb.Main(m) }

// plain is the kind of a row that names none.
var plain = quern.Define[int]("default")

type job = worker.Job[int]

// testWorker is a worker that the end of its test aborts.
type testWorker struct {
	*worker.Worker
	t      *testing.T
	log    *testdb.Log
	cancel context.CancelFunc
	wait   func() error
}

func newWorker(t *testing.T, db *testdb.DB, config worker.Config) *testWorker {
	t.Helper()
	log := new(testdb.Log)
	config.DSN, config.Logger = cmp.Or(config.DSN, db.DSN), slog.New(slog.NewTextHandler(log, nil))
	w, err := worker.New(config)
	require.NoError(t, err)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the worker's log:\n%.5000s", log)
		}
	})
	return &testWorker{Worker: w, t: t, log: log}
}

// handle registers the handler of plain.
func (w *testWorker) handle(handler func(context.Context, *job) error, options ...worker.Option) *testWorker {
	worker.Handle(w.Worker, plain, handler, options...)
	return w
}

func (w *testWorker) start() *testWorker {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error, 1)
	go func() { done <- w.Run(ctx) }()
	w.cancel, w.wait = cancel, sync.OnceValue(func() error { return testdb.Receive(w.t, done) })
	w.t.Cleanup(func() {
		w.Abort()
		_ = w.wait() // a test that cares has looked
	})
	return w
}

// run waits for a worker that stops by itself.
func (w *testWorker) run() {
	w.t.Helper()
	require.NoError(w.t, w.start().wait())
}

func (w *testWorker) stop() {
	w.t.Helper()
	w.cancel()
	require.NoError(w.t, w.wait())
}

func (w *testWorker) awaitLog(text string) { w.log.Await(w.t, text) }

func enqueue(t *testing.T, db *testdb.DB, tasks ...quern.Task) []int64 {
	t.Helper()
	ids, err := producer.New(db.DB.DB).EnqueueMany(t.Context(), tasks)
	require.NoError(t, err)
	return ids
}

func succeed(context.Context, *job) error { return nil }

// gate is a handler that reports each job that it starts, and holds it until the gate opens or its context ends.
type gate struct {
	started chan *job
	ended   chan error // the causes of contexts that ended
	opened  chan struct{}
}

func newGate() *gate {
	return &gate{make(chan *job, 10_000), make(chan error, 10_000), make(chan struct{})}
}

func (g *gate) handle(ctx context.Context, j *job) error {
	g.started <- j
	select {
	case <-g.opened:
		return nil
	case <-ctx.Done():
		g.ended <- context.Cause(ctx)
		return ctx.Err()
	}
}

func (g *gate) open() { close(g.opened) }

// ledger is a handler that notes the params of the jobs it runs.
type ledger struct {
	mu     sync.Mutex
	params []int
}

func (l *ledger) handle(_ context.Context, j *job) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.params = append(l.params, j.Params)
	return nil
}

func (l *ledger) seen() []int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return append([]int(nil), l.params...)
}
