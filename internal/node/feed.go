package node

import (
	"context"
	"slices"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/trouble"
)

const (
	// maxHeldBytes bounds the params that a node holds. One job is always allowed, whatever its size.
	maxHeldBytes = 64 << 20
	// maxUnrecorded stops claims while results are not getting through. A crash repeats the jobs whose results wait.
	maxUnrecorded = 2 * maxBatch
)

// Demand is how many jobs the feed's owner wants.
type Demand struct {
	Free  int // jobs that would start at once; the queues that are ready share these
	Ahead int // further jobs that it expects to start within milliseconds
}

// Feed finds and claims jobs for a node. One goroutine uses it, and calls Close when it is done.
type Feed struct {
	node  *Node
	lanes []lane
	turn  int // the lane to be served next
	watch watch

	// batchLimit shrinks when claims are cut short, so that they do not keep reading rows they cannot take.
	batchLimit int
	// nextBytes is the size of the job that last did not fit in memory.
	nextBytes int
	solitude  solitude
	// yieldUntil is when the next claim may start.
	yieldUntil time.Time
}

// lane is what the feed knows of one queue.
type lane struct {
	queue   string
	limited bool           // the queue has a limit on its concurrency or its rate
	ready   bool           // a claim is likely to find jobs
	from    store.Position // where that claim should start

	lastWork time.Time
	// restUntil is set when a claim finds that what the last look saw is locked, or held back by a limit.
	// Looking again at once would only see it again, and keep the other lanes waiting.
	restUntil time.Time
}

// Feed returns the node's feed.
func (n *Node) Feed() *Feed {
	f := &Feed{node: n, batchLimit: 64, solitude: newSolitude(n.Lease)}
	for _, queue := range n.Queues {
		f.lanes = append(f.lanes, lane{queue: queue})
	}
	f.watch.lastWork = time.Now()
	return f
}

// Next makes one claim and returns its jobs, or waits a moment and returns none; call it again with a fresh demand.
// idle reports that the feed looked, and no job that this node could run was ready or due.
func (f *Feed) Next(ctx context.Context, demand Demand) (jobs []*Job, idle bool) {
	if pause := time.Until(f.yieldUntil); pause > 0 {
		trouble.Sleep(ctx, pause)
		return nil, false
	}
	n := f.node
	n.mu.Lock()
	held, heldBytes, suspects, unrecorded := len(n.held), n.heldBytes, n.suspects, len(n.results)
	n.mu.Unlock()

	now := time.Now()
	full := held > 0 && heldBytes+f.nextBytes > maxHeldBytes || unrecorded >= maxUnrecorded
	if full || suspects > 0 || f.solitude.waiting(now, held) || !n.Leased(now) {
		select {
		case <-n.roomMade:
		case <-time.After(slowestLook):
		case <-ctx.Done():
		}
		return nil, false
	}

	filter := store.Filter{Kinds: n.self.Kinds, MaxRescues: f.solitude.maxRescues(now, held)}
	ready, err := f.readyLanes(ctx, filter)
	if err == nil && len(ready) > 0 {
		limit := (demand.Free+len(ready)-1)/len(ready) + demand.Ahead
		if f.lanes[ready[0]].limited { // a job that waits here would take up the limit, and start in a burst
			limit = max(limit-demand.Ahead, 1)
		}
		jobs, err = f.claim(ctx, ready[0], filter, limit, held, heldBytes)
	}
	switch {
	case !n.Trouble.Check(ctx, "claim", err):
		trouble.Sleep(ctx, trouble.RetryPause)
	case len(ready) == 0:
		idle = f.watch.sawNothing
		f.rest(ctx)
	}
	return jobs, idle
}

// readyLanes returns the lanes among which free slots are to be shared, the next to be served first.
func (f *Feed) readyLanes(ctx context.Context, filter store.Filter) ([]int, error) {
	if err := f.look(ctx, filter); err != nil || !f.anyReady() {
		return nil, err
	}
	settings, err := f.node.QueueSettings(ctx)
	if err != nil {
		return nil, err
	}
	var ready []int
	for offset := range f.lanes {
		i := (f.turn + offset) % len(f.lanes)
		if lane := &f.lanes[i]; settings[lane.queue].Paused || time.Now().Before(lane.restUntil) {
			lane.ready = false
		} else if lane.ready {
			ready, lane.limited = append(ready, i), settings[lane.queue].Limits != quern.Limits{}
		}
	}
	if f.node.Strict && len(ready) > 0 {
		return []int{slices.Min(ready)}, nil
	}
	return ready, nil
}

func (f *Feed) anyReady() bool {
	return slices.ContainsFunc(f.lanes, func(l lane) bool { return l.ready })
}

func (f *Feed) claim(ctx context.Context, i int, filter store.Filter, limit, held, heldBytes int) ([]*Job, error) {
	lane := &f.lanes[i]
	limit = min(limit, f.batchLimit)
	cut, alone := false, false
	f.turn, f.nextBytes = i+1, 0
	accept := func(rescues, paramsBytes int) bool {
		switch {
		case alone:
		case isSuspect(rescues) && held > 0:
			f.solitude.needed(time.Now())
			f.turn = i // or the other lanes would fill the node again each time it has emptied
		case held > 0 && heldBytes+paramsBytes > maxHeldBytes:
			f.nextBytes = paramsBytes
		default:
			if alone = isSuspect(rescues); alone {
				f.solitude = newSolitude(f.node.Lease)
			}
			held, heldBytes = held+1, heldBytes+paramsBytes
			return true
		}
		cut = true
		return false
	}
	start := time.Now()
	jobs, batch, err := f.node.Claim(ctx, store.ClaimRequest{
		Queue: lane.queue, Filter: filter, From: lane.from, Limit: limit, Limited: lane.limited, Accept: accept,
	})
	if err != nil {
		return nil, err
	}
	f.yieldUntil = time.Now().Add(yieldAfter(lane.from, batch, time.Since(start), f.node.peers.Load()-1))
	lane.ready, lane.from = batch.More, batch.Next
	if cut {
		f.batchLimit = len(jobs) + 1
	} else if batch.More && limit == f.batchLimit {
		f.batchLimit = min(4*f.batchLimit, maxBatch)
	}
	if len(jobs) > 0 {
		f.watch.lastWork, lane.lastWork = time.Now(), time.Now()
	} else if !batch.More {
		lane.restUntil = time.Now().Add(LookPause(time.Since(lane.lastWork)))
	}
	return jobs, nil
}

// Drained reports whether no job that this node could run, in a queue that is not paused, is pending, processing,
// due, about to be unblocked, or to be retried within horizon.
func (f *Feed) Drained(ctx context.Context, horizon time.Duration) bool {
	n := f.node
	if n.Held() > 0 {
		return false
	}
	// Each step may move blocked jobs on, and costs more than the one before. Most often none is blocked, or the next
	// are just being let through.
	steps := []func() bool{
		func() bool { round, ok := n.admitInTurn(ctx, store.Wakeup{}); return ok && round.Released == 0 },
		func() bool { return n.CatchUp(ctx) },
	}
	for ; ; steps = steps[1:] {
		switch unfinished, blocked, err := f.unfinished(ctx, horizon); {
		case !n.Trouble.Check(ctx, "drain", err) || unfinished:
			return false
		case !blocked || len(steps) == 0:
			return n.leaveTidy(ctx)
		case !steps[0]():
			return false
		}
	}
}

func (f *Feed) unfinished(ctx context.Context, horizon time.Duration) (unfinished, blocked bool, _ error) {
	n := f.node
	settings, err := n.QueueSettings(ctx)
	if err != nil {
		return false, false, err
	}
	queues := slices.DeleteFunc(slices.Clone(n.Queues), func(queue string) bool { return settings[queue].Paused })
	return n.Store.HasUnfinished(ctx, queues, store.Filter{Kinds: n.self.Kinds}, horizon)
}

// Close waits for the feed's sweep, if one is under way. The context given to Next must have ended.
func (f *Feed) Close() {
	if f.watch.sweeping != nil {
		<-f.watch.sweeping
	}
}
