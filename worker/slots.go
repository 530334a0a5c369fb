package worker

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/quern-queue/quern/internal/node"
	"github.com/quern-queue/quern/internal/outcome"
	"github.com/quern-queue/quern/internal/wake"
)

// slots runs claimed jobs, in order, up to the worker's concurrency at a time.
//
// A runner is a goroutine that takes jobs until none waits. Runners start one another, one at a time, so a batch of
// very short jobs is done by a few goroutines instead of one each.
type slots struct {
	worker *Worker
	node   *node.Node
	limit  int

	mu       sync.Mutex
	waiting  []*node.Job
	running  map[*attempt]struct{}
	runners  int  // each has a slot
	starting bool // a runner has been started and has not looked for a job yet
	begun    int  // attempts so far
	pace     pace
	// changed tells the one goroutine that supplies the slots, and then waits for them, to look again.
	changed wake.Signal
}

func newSlots(w *Worker, n *node.Node) *slots {
	return &slots{worker: w, node: n, limit: w.config.Concurrency, running: map[*attempt]struct{}{}, changed: wake.NewSignal()}
}

// awaitDemand waits until a claim is worth making. It returns false when ctx has ended or MaxJobs is reached.
func (s *slots) awaitDemand(ctx context.Context) (node.Demand, bool) {
	for ctx.Err() == nil {
		s.mu.Lock()
		demand := s.pace.demand(s.limit, len(s.running)+len(s.waiting), time.Now())
		begun, waiting := s.begun, len(s.waiting)
		s.mu.Unlock()
		if most := s.worker.config.MaxJobs; most > 0 {
			if begun >= most {
				break
			}
			demand.Free = min(demand.Free, most-begun-waiting)
			demand.Ahead = min(demand.Ahead, most-begun-waiting-demand.Free)
		}
		if demand.Free+demand.Ahead > 0 {
			return demand, true
		}
		select {
		case <-s.changed:
		case <-ctx.Done():
		}
	}
	return node.Demand{}, false
}

func (s *slots) add(jobs []*node.Job) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.waiting = append(s.waiting, jobs...)
	s.startRunner()
}

// startRunner starts one if there is a job and a slot for it. The caller holds mu.
func (s *slots) startRunner() {
	if len(s.waiting) > 0 && s.runners < s.limit && !s.starting {
		s.runners++
		s.starting = true
		go s.runner()
	}
}

// runner is owned through the count of runners, which awaitEmpty waits on.
func (s *slots) runner() {
	s.mu.Lock()
	s.starting = false
	a := s.take()
	s.mu.Unlock()

	defer func() {
		if a == nil {
			return
		}
		// The handler ended its goroutine, or an error that it returned panicked when it was examined.
		err := errors.New("the handler ended with runtime.Goexit")
		if value := recover(); value != nil {
			err = outcome.Panicked(value)
		}
		s.abandon(a, err)
	}()
	for a != nil {
		result := a.run()
		if !a.concluded.CompareAndSwap(false, true) {
			a = nil // it was abandoned, and the slot is someone else's now
			return
		}
		s.worker.conclude(a, result)

		s.mu.Lock()
		delete(s.running, a)
		s.pace.observe(result.Duration)
		a = s.take()
		s.mu.Unlock()
	}
}

// take returns a runner's next attempt, or nil after giving up its slot. The caller holds mu.
func (s *slots) take() *attempt {
	defer s.changed.Send()
	if len(s.waiting) == 0 {
		s.runners--
		return nil
	}
	job, now := s.waiting[0], time.Now()
	s.waiting[0], s.waiting = nil, s.waiting[1:]
	if !s.node.Leased(now) {
		job.Cancel(node.ErrLeaseLost)
	}
	a := s.worker.newAttempt(s.node, job, now)
	s.running[a] = struct{}{}
	s.begun++
	s.startRunner()
	return a
}

// abandon concludes an attempt whose runner will not, and frees its slot. It returns false if the runner just has.
func (s *slots) abandon(a *attempt, err error) bool {
	if !a.concluded.CompareAndSwap(false, true) {
		return false
	}
	s.worker.conclude(a, a.result(err))
	s.mu.Lock()
	defer s.mu.Unlock()
	delete(s.running, a)
	s.runners--
	s.startRunner()
	s.changed.Send()
	return true
}

// handBackExcess hands back the waiting jobs for which there is no free slot. The caller holds mu.
func (s *slots) handBackExcess() {
	keep := min(len(s.waiting), s.limit-len(s.running))
	for _, job := range s.waiting[keep:] {
		s.node.HandBack(job)
	}
	clear(s.waiting[keep:])
	s.waiting = s.waiting[:keep]
	s.changed.Send()
}

// close hands back the jobs that were claimed ahead, and returns how many others are left.
func (s *slots) close() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.handBackExcess()
	return len(s.running) + len(s.waiting)
}

func (s *slots) awaitEmpty() {
	for {
		s.mu.Lock()
		runners := s.runners
		s.mu.Unlock()
		if runners == 0 {
			return
		}
		<-s.changed
	}
}
