package beanstalk

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/quern-queue/quern/internal/node"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/trouble"
	"github.com/quern-queue/quern/internal/wake"
)

// waiter is a connection in a reserve. Only the dispatcher answers it, so no job is claimed for one that has left.
type waiter struct {
	tubes  []string
	answer chan *node.Job // gets one job, or nil
	// looked is set once its tubes have been looked at since it came. It may be read after the answer.
	looked  bool
	leaving bool // guarded by the dispatcher's mu
}

// dispatcher claims jobs for the waiters, in order of arrival. It looks at a tube when a waiter comes, when this
// process has changed the tube and when a delay ends, and in between polls all that are watched in one statement.
type dispatcher struct {
	server *Server
	woken  wake.Signal

	mu      sync.Mutex
	waiters []*waiter
	waiting map[string]int       // by tube
	changed map[string]bool      // tubes to look at now
	due     map[string]time.Time // when a tube's first delay, or its pause, ends
	// owed is closed by the next round, which is to serve jobs that were made ready. lastOwed may be this round's.
	owed, lastOwed chan struct{}

	reservers          wake.Crowd
	lastWork, nextPoll time.Time
	last               struct { // claim
		tube       string
		next       store.Position
		fromHeadAt time.Time
	}
}

func newDispatcher(s *Server) *dispatcher {
	return &dispatcher{server: s, woken: wake.NewSignal(), waiting: map[string]int{}, changed: map[string]bool{}, due: map[string]time.Time{}}
}

// enter adds a waiter. If it is leaving already, it is answered after one look.
func (d *dispatcher) enter(tubes []string, leaving bool) *waiter {
	w := &waiter{tubes: tubes, answer: make(chan *node.Job, 1), leaving: leaving}
	d.mu.Lock()
	defer d.mu.Unlock()
	d.waiters = append(d.waiters, w)
	for _, tube := range tubes {
		d.waiting[tube]++
		d.changed[tube] = true
	}
	d.woken.Send()
	return w
}

func (d *dispatcher) giveUp(w *waiter) {
	d.mu.Lock()
	defer d.mu.Unlock()
	w.leaving = true
	d.woken.Send()
}

// expect says that a tube will have a ready job after a delay, which may be 0.
func (d *dispatcher) expect(tube string, delay time.Duration) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if at := time.Now().Add(delay); delay == 0 {
		if d.waiting[tube] == 0 {
			return
		}
		if d.changed[tube] = true; d.owed == nil {
			d.owed = make(chan struct{})
			d.lastOwed = d.owed
		}
	} else if first, known := d.due[tube]; known && first.Before(at) || !known && len(d.due) >= maxWatches {
		return
	} else {
		d.due[tube] = at
	}
	d.woken.Send()
}

// settle waits until the waiters have the jobs that were made ready for them, as in beanstalkd they do at once.
func (d *dispatcher) settle() {
	d.mu.Lock()
	owed := d.lastOwed
	d.mu.Unlock()
	if owed != nil {
		<-owed
	}
}

// waitingOn returns the number of waiters on a tube, or for "" on any.
func (d *dispatcher) waitingOn(tube string) int {
	d.mu.Lock()
	defer d.mu.Unlock()
	if tube == "" {
		return len(d.waiters)
	}
	return d.waiting[tube]
}

func (d *dispatcher) run(ctx context.Context) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-d.woken:
		case <-timer.C:
		case <-d.server.node.MadeReady():
			d.lastWork, d.nextPoll = time.Now(), time.Time{}
		}
		d.reservers.Gather(func() int { return d.waitingOn("") }, d.woken)
		d.round(ctx)
		timer.Reset(d.rest())
	}
}

// rest returns how long nothing is expected to happen.
func (d *dispatcher) rest() time.Duration {
	d.mu.Lock()
	defer d.mu.Unlock()
	rest := time.Hour
	if len(d.waiters) > 0 {
		rest = time.Until(d.nextPoll)
	}
	for _, at := range d.due {
		rest = min(rest, time.Until(at))
	}
	return rest
}

func (d *dispatcher) round(ctx context.Context) {
	start := time.Now()
	d.mu.Lock()
	present, tubes, polling := slices.Clone(d.waiters), d.changed, !start.Before(d.nextPoll)
	if d.changed = (map[string]bool{}); d.owed != nil {
		defer close(d.owed)
		d.owed = nil
	}
	sure := len(tubes) == 1
	if polling {
		for tube := range d.waiting {
			tubes[tube] = true
		}
	}
	for tube, at := range d.due {
		if !at.After(start) {
			delete(d.due, tube)
			tubes[tube], sure = true, false
		}
	}
	d.mu.Unlock()

	r := round{dispatcher: d, unserved: slices.Clone(present), served: map[*waiter]*node.Job{}}
	looking, cancel := context.WithTimeout(ctx, slowDatabase)
	defer cancel()
	ok := len(tubes) == 0 || d.server.node.Trouble.Check(ctx, "claim", r.serve(looking, slices.Collect(maps.Keys(tubes)), sure && len(tubes) == 1))
	if len(r.served) > 0 {
		d.lastWork = time.Now()
		d.reservers.Served(len(r.served))
	}
	if polling {
		d.nextPoll = time.Now().Add(max(node.LookPause(time.Since(d.lastWork)), min(4*time.Since(start), 500*time.Millisecond)))
	}

	d.mu.Lock()
	if !ok { // those who came meanwhile need not wait for a second failure
		present = slices.Clone(d.waiters)
		for tube := range tubes {
			d.changed[tube] = true
		}
	}
	later := d.waiters[len(present):]
	stay := slices.DeleteFunc(present, func(w *waiter) bool {
		if w.looked = w.looked || ok && len(tubes) > 0; r.served[w] == nil && !w.leaving {
			return false
		}
		for _, tube := range w.tubes {
			if d.waiting[tube]--; d.waiting[tube] == 0 {
				delete(d.waiting, tube)
			}
		}
		w.answer <- r.served[w]
		return true
	})
	d.waiters = slices.Concat(stay, later)
	d.mu.Unlock()
	if !ok {
		trouble.Sleep(ctx, trouble.RetryPause/5)
	}
}
