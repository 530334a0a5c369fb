package node

import (
	"cmp"
	"context"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/trouble"
)

// promote makes delayed jobs pending when they are due: at once in the queues that the feed watches, and within about
// a second in all others.
func (n *Node) promote(ctx context.Context) {
	var heads []store.Head
	round := time.NewTimer(0)
	defer round.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case queue := <-n.due:
			n.PromoteQueue(ctx, queue)
		case <-round.C:
			start := time.Now()
			found, err := n.Store.Heads(ctx, heads, quern.Delayed)
			round.Reset(max(time.Second, 10*time.Since(start)))
			if !n.Trouble.Check(ctx, "promote", err) {
				continue
			}
			heads = found
			for _, head := range heads {
				if head.Age >= 0 {
					n.PromoteQueue(ctx, head.Queue)
				}
			}
		}
	}
}

// PromoteQueue promotes a queue's jobs that are due. It does a bounded amount of work,
// so that a million jobs due in one queue do not hold up another's.
// It reports whether there were any.
func (n *Node) PromoteQueue(ctx context.Context, queue string) (promoted bool) {
	from := store.Oldest
	for range 20 {
		count, next, err := n.Store.Promote(ctx, queue, from, maxBatch)
		if !n.Trouble.Check(ctx, "promote", err) || count == 0 {
			return promoted
		}
		n.madeReady.Send()
		if from, promoted = next, true; count < maxBatch {
			return true
		}
	}
	n.askToPromote(queue)
	return true
}

func (n *Node) askToPromote(queue string) {
	select {
	case n.due <- queue:
	default: // the promoter is busy, and its next round finds the queue
	}
}

// rescue ends the leases of dead workers and makes their jobs pending again.
func (n *Node) rescue(ctx context.Context) {
	var nextSearch, troubled time.Time
	for {
		// Trouble that this node has had, the others may have too, and they need time to return.
		fleet, err := n.Store.ExpireWorkers(ctx, n.ID, time.Since(troubled) > n.Lease/2)
		if !n.Trouble.Check(ctx, "rescue", err) {
			troubled = time.Now()
		} else {
			n.peers.Store(int64(fleet.Left))
			if fleet.Restart && n.Restart != nil {
				n.Restart()
			}
			if start := time.Now(); (fleet.Removed > 0 || start.After(nextSearch)) && n.Trouble.Check(ctx, "rescue", n.rescueStrays(ctx)) {
				nextSearch = start.Add(max(n.Lease/10, 10*time.Since(start)))
			}
		}
		if !trouble.Sleep(ctx, min(time.Second, n.Lease/20)) {
			return
		}
	}
}

// endBroken ends what is left on the server of the handlers' connections that broke.
func (n *Node) endBroken(ctx context.Context) {
	for trouble.Sleep(ctx, min(time.Second, n.Lease/20)) {
		if err := n.Store.EndBroken(ctx, n.Sessions); err != nil {
			n.Trouble.Check(ctx, "end broken sessions", err)
		}
	}
}

func (n *Node) rescueStrays(ctx context.Context) error {
	for after := int64(0); ; {
		claims, err := n.Store.Strays(ctx, n.ID, n.Timeouts, after, maxBatch)
		if err != nil || len(claims) == 0 {
			return err
		}
		if results := n.unattended(claims); len(results) > 0 {
			// A row that is locked now is found again by the next search.
			recorded, err := n.Store.Record(ctx, results, n.name)
			if err != nil {
				return err
			}
			if rescued := len(results) - len(recorded.Lost) - len(recorded.Locked); rescued > 0 {
				n.Log.Warn("rescued jobs that no worker was running", "jobs", rescued)
				n.madeReady.Send()
			}
		}
		if len(claims) < maxBatch {
			return nil
		}
		after = claims[len(claims)-1].ID
	}
}

// unattended returns the rescue of each claim that this node does not hold. A claim in its own name that it does not
// hold was committed without the reply arriving; that job never started, so nothing counts against it.
func (n *Node) unattended(claims []store.Claim) []store.Result {
	// The fields are read in this order because a claim's jobs are held before its time is cleared.
	claimStart := n.claimStart.Load()
	held := map[store.Claim]bool{}
	for _, job := range n.heldJobs(func(*Job) bool { return true }) {
		held[job.Claim] = true
	}
	// Strays reports only own claims over a second old, so a claim under way matters only if it is about as slow.
	uncertain := claimStart != nil && time.Since(*claimStart) > time.Second/2

	var results []store.Result
	for _, claim := range claims {
		if !held[claim] && (claim.Worker != n.ID || !uncertain) {
			results = append(results, store.Result{Claim: claim, Status: quern.Pending, Rescued: claim.Worker != n.ID})
		}
	}
	return results
}

// prune deletes finished jobs that are past their queue's retention.
func (n *Node) prune(ctx context.Context) {
	var heads []store.Head
	var leftovers store.Leftovers
	for {
		start, firstStep := time.Now(), time.Time{}
		err := n.Store.PruneExpired(ctx, &heads, n.QueueSettings, func(start time.Time, _ int) error {
			firstStep = cmp.Or(firstStep, start)
			trouble.Sleep(ctx, n.pauseAfter(start, pruneParts(time.Since(firstStep))))
			return ctx.Err()
		})
		looking := cmp.Or(firstStep, time.Now()).Sub(start)
		if err == nil {
			err = n.Store.PruneLeftovers(ctx, &leftovers, maxBatch)
		}
		n.Trouble.Check(ctx, "prune", err)
		if !trouble.Sleep(ctx, max(min(5*time.Second, n.Lease/5), 20*looking)) {
			return
		}
	}
}

// pruneParts is pauseAfter's parts for a prune that has lasted so long. One that goes on and on is losing to workers
// that keep the server busy, and the table would grow without end unless it stopped giving way.
func pruneParts(lasted time.Duration) int64 {
	if lasted > 10*time.Minute {
		return 1
	}
	return 3
}

// pauseAfter returns the pause, after work that began at start, with which all nodes together spend on it one part
// in so many of the time.
func (n *Node) pauseAfter(start time.Time, parts int64) time.Duration {
	return time.Since(start) * time.Duration(parts*max(n.peers.Load(), 1)-1)
}
