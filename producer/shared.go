package producer

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/wake"
)

const (
	// largeRow is the size from which a task gains nothing from sharing a commit, and would delay the others.
	largeRow = 64 << 10
	// stalled is how long one INSERT may hold up the next, in case its connection has gone silent.
	stalled = 250 * time.Millisecond
	// stalledOnKey is the same for tasks with unique keys, since one may be waiting for someone's open transaction.
	stalledOnKey = 25 * time.Millisecond
)

// sharedCommits lets concurrent single enqueues ride one INSERT, since a durable commit costs far more than a row.
// One INSERT has the turn at a time. Calls that arrive meanwhile wait, and all go in the next.
type sharedCommits struct {
	store    *store.Store
	patience time.Duration

	mu      sync.Mutex
	turn    *turn // nil while there is no INSERT
	waiting []*call
	arrived wake.Signal
	callers wake.Crowd
}

// turn is the right to INSERT. It ends by itself if the INSERT stalls while calls wait.
type turn struct {
	began time.Time // zero while it gathers its calls
	timer *time.Timer
}

type call struct {
	ctx  context.Context
	task quern.Task
	id   int64
	err  error
	done chan struct{}
}

// sharingCommits returns the way to insert into s. Tasks with unique keys share among themselves, and those that
// depend on other rows not at all, so that nothing waits for a lock that is not its own concern.
func sharingCommits(s *store.Store) EnqueueFunc {
	plain := &sharedCommits{store: s, patience: stalled, arrived: wake.NewSignal()}
	unique := &sharedCommits{store: s, patience: stalledOnKey, arrived: wake.NewSignal()}
	return func(ctx context.Context, tasks []quern.Task) ([]int64, error) {
		switch t := &tasks[0]; {
		case len(tasks) > 1 || store.RowBytes(t) > largeRow || t.BatchID != 0 || t.Step != "" || len(t.After)+len(t.AfterSteps) > 0:
			return s.Enqueue(ctx, tasks)
		case t.UniqueKey == "":
			return plain.insert(ctx, tasks)
		}
		ids, err := unique.insert(ctx, tasks)
		if errors.Is(err, store.ErrKeyBusy) {
			return s.Enqueue(ctx, tasks)
		}
		return ids, err
	}
}

func (s *sharedCommits) insert(ctx context.Context, tasks []quern.Task) ([]int64, error) {
	s.mu.Lock()
	if s.turn == nil && !s.callers.Expected() {
		s.turn = &turn{began: time.Now()}
		defer s.end(s.turn)
		s.mu.Unlock()
		return s.store.Enqueue(ctx, tasks)
	}
	c := &call{ctx: ctx, task: tasks[0], done: make(chan struct{})}
	s.waiting = append(s.waiting, c)
	if t := s.turn; t == nil {
		s.pass()
	} else if t.timer == nil && !t.began.IsZero() {
		t.timer = time.AfterFunc(s.patience-time.Since(t.began), func() { s.end(t) })
	}
	s.mu.Unlock()
	s.arrived.Send()

	select {
	case <-c.done:
		if c.err != nil {
			return nil, c.err
		}
		return []int64{c.id}, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// end ends a turn, unless it has ended already.
func (s *sharedCommits) end(t *turn) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.turn != t {
		return
	}
	if t.timer != nil {
		t.timer.Stop()
	}
	if s.turn = nil; len(s.waiting) > 0 {
		s.pass()
	}
}

// pass gives the turn to the calls that wait. The caller holds mu.
func (s *sharedCommits) pass() {
	t := new(turn)
	s.turn = t
	// The callers own this goroutine: it ends when they have their answers, or have all given up.
	go func() {
		defer s.end(t)
		s.answer(s.gather())
	}()
}

// gather takes the calls for the next INSERT.
func (s *sharedCommits) gather() (calls []*call) {
	s.callers.Gather(func() int {
		s.mu.Lock()
		defer s.mu.Unlock()
		return len(s.waiting)
	}, s.arrived)
	s.mu.Lock()
	defer s.mu.Unlock()
	calls, s.waiting, s.turn.began = s.waiting, nil, time.Now()
	s.callers.Served(len(calls))
	return calls
}

func (s *sharedCommits) answer(calls []*call) {
	live, tasks := make([]*call, 0, len(calls)), make([]quern.Task, 0, len(calls))
	for _, c := range calls {
		if c.ctx.Err() == nil {
			live, tasks = append(live, c), append(tasks, c.task)
		}
	}
	if len(live) == 0 {
		return
	}
	ctx, release := whileAnyWaits(live)
	ids, err := s.store.EnqueueAtOnce(ctx, tasks)
	release()
	if store.IsRefusal(err) && len(live) > 1 {
		// Nothing was inserted, and one task may be to blame.
		s.answer(live[:len(live)/2])
		s.answer(live[len(live)/2:])
		return
	}
	for i, c := range live {
		if c.err = err; err == nil {
			c.id = ids[i]
		} else if c.ctx.Err() != nil {
			c.err = c.ctx.Err()
		}
		close(c.done)
	}
}

// whileAnyWaits returns a context that ends once those of all the calls have.
func whileAnyWaits(calls []*call) (_ context.Context, release func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var gone atomic.Int64
	stops := make([]func() bool, len(calls))
	for i, c := range calls {
		stops[i] = context.AfterFunc(c.ctx, func() {
			if gone.Add(1) == int64(len(calls)) {
				cancel()
			}
		})
	}
	return ctx, func() {
		for _, stop := range stops {
			stop()
		}
		cancel()
	}
}
