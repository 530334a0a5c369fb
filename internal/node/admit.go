package node

import (
	"context"
	"time"

	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/trouble"
)

const (
	// busyPause is the wait while another process is admitting, and stuckPause while a job that is to go on is locked.
	busyPause  = 10 * time.Millisecond
	stuckPause = 25 * time.Millisecond
	// patrolAgain is how often the same few blocked jobs are looked at again.
	patrolAgain = 5 * time.Second
)

// admit moves blocked jobs on when this node has left a wake-up, its feed has seen one, or a gate's time has come.
func (n *Node) admit(ctx context.Context) {
	var due <-chan time.Time
	for {
		select {
		case <-ctx.Done():
			return
		case <-n.woke:
		case <-due:
		}
		due = nil
		switch round, ok := n.admitOnce(ctx, store.Wakeup{}); {
		case !ok:
			trouble.Sleep(ctx, trouble.RetryPause)
		case round.Busy:
			trouble.Sleep(ctx, busyPause)
		case round.Stuck && round.Released == 0:
			trouble.Sleep(ctx, stuckPause)
			n.woke.Send()
		case round.More || round.Stuck:
			n.woke.Send()
		case round.NextIn > 0:
			due = time.After(round.NextIn)
		}
	}
}

func (n *Node) admitOnce(ctx context.Context, also store.Wakeup) (_ store.Admission, ok bool) {
	n.admitting.Lock() // or this node's own rounds would find each other busy, and pause
	round, err := n.Store.Admit(ctx, also, maxBatch)
	n.admitting.Unlock()
	if round.Released > 0 {
		n.madeReady.Send()
	}
	return round, n.Trouble.Check(ctx, "admit", err)
}

// admitInTurn is admitOnce that waits until no other process is admitting.
func (n *Node) admitInTurn(ctx context.Context, also store.Wakeup) (_ store.Admission, ok bool) {
	for {
		if round, ok := n.admitOnce(ctx, also); !ok || !round.Busy {
			return round, ok
		}
		if !trouble.Sleep(ctx, busyPause/3) {
			return store.Admission{}, false
		}
	}
}

// patrol walks through the blocked jobs, for those that plain SQL has inserted, or has cleared the way for.
func (n *Node) patrol(ctx context.Context) {
	var walk store.Patrol
	var last store.Wakeup
	var lastAt time.Time
	for {
		start := time.Now()
		found, err := n.Store.NextBlocked(ctx, &walk, maxBatch)
		if n.Trouble.Check(ctx, "admit", err) && found.Size() > 0 && (!found.Equal(last) || time.Since(lastAt) > patrolAgain) {
			if round, _ := n.admitInTurn(ctx, found); round.More || round.Stuck || round.NextIn > 0 {
				n.woke.Send()
			}
			last, lastAt = found, start
		}
		pause := min(n.pauseAfter(start, 20), 10*time.Second)
		if walk.Done() || err != nil {
			pause = max(pause, time.Second)
		}
		if !trouble.Sleep(ctx, pause) {
			return
		}
	}
}

// endBatches ends the batches whose jobs have finished.
func (n *Node) endBatches(ctx context.Context) {
	const atOnce = 100
	for {
		start := time.Now()
		count, err := n.endSomeBatches(ctx, atOnce)
		if n.Trouble.Check(ctx, "end batches", err) && count > 0 {
			n.woke.Send()
		}
		if count == atOnce {
			n.batchesDone.Send()
		}
		trouble.Sleep(ctx, min(max(n.pauseAfter(start, 5), busyPause), 10*time.Second))
		select {
		case <-ctx.Done():
			return
		case <-n.batchesDone:
		case <-time.After(time.Second):
		}
	}
}

// endSomeBatches takes turns, or CatchUp would pass over a batch that this very node is counting.
func (n *Node) endSomeBatches(ctx context.Context, limit int) (int, error) {
	n.endingBatches.Lock()
	defer n.endingBatches.Unlock()
	return n.Store.EndBatches(ctx, limit)
}

// CatchUp moves on every blocked job that can go on now, without waiting for the chores to come round to it.
// It returns false if trouble or the end of ctx has kept it from that.
func (n *Node) CatchUp(ctx context.Context) bool {
	var walk store.Patrol
	// A job that is cancelled for its parent's sake may be the last of a batch, whose follow-up then goes on.
	for more := true; more || !walk.Done(); {
		var err error
		if walk.Done() {
			_, err = n.endSomeBatches(ctx, maxBatch)
		}
		var found store.Wakeup
		if err == nil {
			found, err = n.Store.NextBlocked(ctx, &walk, maxBatch)
		}
		if !n.Trouble.Check(ctx, "admit", err) {
			return false
		}
		if found.Size() == 0 {
			return true
		}
		round, ok := n.admitInTurn(ctx, found)
		if !ok || round.Stuck {
			return false
		}
		more = round.More
	}
	return true
}

// leaveTidy ends the batches that this node has finished, and sees to its wake-ups, for a node that may be the last.
func (n *Node) leaveTidy(ctx context.Context) bool {
	_, err := n.endSomeBatches(ctx, maxBatch)
	if !n.Trouble.Check(ctx, "end batches", err) {
		return false
	}
	_, ok := n.admitInTurn(ctx, store.Wakeup{})
	return ok
}
