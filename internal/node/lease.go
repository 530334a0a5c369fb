package node

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/quern-queue/quern/internal/trouble"
)

// ResolveLease checks a configured lease, and returns the default in place of 0.
func ResolveLease(lease time.Duration) (time.Duration, error) {
	if lease != 0 && (lease < time.Second || lease > 24*time.Hour) {
		return 0, fmt.Errorf("the lease is %s: it must be from 1s to 24h", lease)
	}
	return cmp.Or(lease, 25*time.Second), nil
}

// Leased reports whether the node may still run jobs at the moment now.
//
// The node counts its lease from when it sent the last heartbeat that succeeded, and gives up a fifth early. So its
// handlers are cancelled before the database lets anyone rescue their jobs, however the two clocks are set.
func (n *Node) Leased(now time.Time) bool { return now.Before(*n.leaseEnd.Load()) }

func (n *Node) renew(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, max(n.Lease/8, time.Second))
	defer cancel()
	end := time.Now().Add(n.Lease * 4 / 5)
	self := n.self
	if self.Busy = min(n.Held(), n.Slots); n.Serving != nil {
		self.Queues = n.Serving()
	}
	if err := n.Store.Heartbeat(ctx, self); err != nil {
		return err
	}
	// A frozen process may get here before watchLease wakes, and its jobs may have been rescued meanwhile.
	if n.leaseEnd.Load() != nil && !n.Leased(time.Now()) {
		n.CancelAll(ErrLeaseLost)
	}
	n.leaseEnd.Store(&end)
	return nil
}

func (n *Node) keepLease(ctx context.Context) {
	for pause := n.Lease / 10; trouble.Sleep(ctx, pause); {
		pause = n.Lease / 10
		if !n.Trouble.Check(ctx, "renew the lease", n.renew(ctx)) {
			pause = min(pause, trouble.RetryPause)
		}
	}
}

// watchLease cancels every job when the lease ends. It is apart from keepLease, which may be waiting for a reply.
func (n *Node) watchLease(ctx context.Context) {
	var lost *time.Time
	for {
		end := n.leaseEnd.Load()
		pause := time.Until(*end)
		if pause <= 0 {
			if end != lost {
				n.Log.Error("the lease could not be renewed: cancelling running jobs, which spends no attempt", "jobs", n.Held())
				lost = end
			}
			n.CancelAll(ErrLeaseLost)
			pause = n.Lease / 10
		}
		if !trouble.Sleep(ctx, pause) {
			return
		}
	}
}
