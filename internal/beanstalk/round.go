package beanstalk

import (
	"context"
	"slices"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/node"
	"github.com/quern-queue/quern/internal/store"
)

const (
	many       = 4 // waiters
	overtaking = 200 * time.Millisecond
)

// round is one look at some tubes, on behalf of the waiters that were there when it began.
type round struct {
	*dispatcher
	unserved []*waiter
	served   map[*waiter]*node.Job
	intended map[*waiter]string // the tube from which each is to get its job, if several have some
}

// serve gives the waiters the ready jobs of tubes. If the one tube is likely to have some, it claims without a look.
func (r *round) serve(ctx context.Context, tubes []string, likely bool) error {
	settings, err := r.server.node.QueueSettings(ctx)
	if err != nil {
		return err
	}
	paused := func(tube string) bool {
		if ends := settings[tube].Ends; !ends.IsZero() {
			r.expect(tube, max(time.Until(ends), time.Millisecond))
		}
		return settings[tube].Paused
	}
	claim := func(tube string, limit int, from store.Position) (bool, error) {
		request := store.ClaimRequest{Queue: tube, From: from, Limited: settings[tube].Limits != quern.Limits{}}
		for { // since rows that are not due yet may use up a claim
			request.Limit = min(limit, 2000)
			jobs, batch, err := r.server.claim(ctx, request)
			r.assign(jobs)
			if r.last.tube, r.last.next = tube, batch.Next; from == (store.Position{}) {
				r.last.fromHeadAt = time.Now()
			}
			if limit -= len(jobs); err != nil || limit == 0 || !batch.More || batch.Next == request.From {
				return limit == 0, err
			}
			request.From = batch.Next
		}
	}
	if likely && r.demand(tubes[0]) > 0 && !paused(tubes[0]) {
		// A busy tube's head is strewn with entries that InnoDB has yet to purge, so a crowd is served from where the
		// last claim ended. A job that turns up before that place is overtaken for a moment.
		var from store.Position
		if r.demand(tubes[0]) >= many && r.last.tube == tubes[0] && time.Since(r.last.fromHeadAt) < overtaking {
			from = r.last.next
		}
		if enough, err := claim(tubes[0], r.demand(tubes[0]), from); err != nil || enough {
			return err
		}
	}
	ready, err := r.sweep(ctx, tubes)
	ready = slices.DeleteFunc(ready, func(tube string) bool { return paused(tube) || r.demand(tube) == 0 })
	// A tube may give fewer than it seemed to have, as under a limit. Its waiters then try their others.
	for err == nil && len(ready) > 0 && len(r.unserved) > 0 {
		var shares map[string]int
		if shares, err = r.shares(ctx, ready); err != nil || len(shares) == 0 {
			break
		}
		short := map[string]bool{}
		for tube, share := range shares {
			if enough, err := claim(tube, share, store.Position{}); err != nil {
				return err
			} else if !enough {
				short[tube] = true
			}
		}
		if len(short) == 0 {
			break
		}
		ready = slices.DeleteFunc(ready, func(tube string) bool { return short[tube] || r.demand(tube) == 0 })
	}
	return err
}

// sweep returns those of the tubes that have ready jobs, having promoted the ones that are due.
func (r *round) sweep(ctx context.Context, tubes []string) (ready []string, _ error) {
	n := r.server.node
	for some := range slices.Chunk(tubes, 200) {
		swept, err := n.Store.Sweep(ctx, some, store.Filter{})
		if err != nil {
			return nil, err
		}
		if swept.Wakeups {
			n.Wake()
		}
		for i, sighting := range swept.Sightings {
			next := sighting.DueIn
			if sighting.Delayed && next <= 0 {
				// It looks again for the next delay, and less eagerly if this job is locked or was someone else's to promote.
				if next = time.Second / 10; n.PromoteQueue(ctx, some[i]) {
					next = time.Millisecond
				}
			}
			if sighting.Delayed {
				r.expect(some[i], next)
			}
			if sighting.Ready || sighting.Delayed && sighting.DueIn <= 0 {
				ready = append(ready, some[i])
			}
		}
	}
	return ready, nil
}

func (r *round) demand(tube string) (n int) {
	for _, w := range r.unserved {
		if slices.Contains(w.tubes, tube) {
			n++
		}
	}
	return n
}

// shares returns how many jobs to claim from each tube, for each waiter in turn to get the best that it can.
func (r *round) shares(ctx context.Context, tubes []string) (map[string]int, error) {
	if r.intended = nil; len(tubes) == 1 {
		return map[string]int{tubes[0]: r.demand(tubes[0])}, nil
	}
	fronts := make([]store.Front, len(tubes))
	for i, tube := range tubes {
		fronts[i] = store.Front{Status: quern.Pending, Queue: tube, Jobs: r.demand(tube)}
	}
	places, err := r.server.node.Store.Fronts(ctx, fronts)
	if err != nil {
		return nil, err
	}
	left, shares := map[string][]store.Position{}, map[string]int{}
	for i, tube := range tubes {
		left[tube] = places[i]
	}
	r.intended = map[*waiter]string{}
	for _, w := range r.unserved {
		best := ""
		for _, tube := range w.tubes {
			if len(left[tube]) > 0 && (best == "" || left[tube][0].Before(left[best][0])) {
				best = tube
			}
		}
		if best != "" {
			left[best], r.intended[w] = left[best][1:], best
			shares[best]++
		}
	}
	return shares, nil
}

// assign gives the jobs of one claim to the first waiters that they were claimed for.
func (r *round) assign(jobs []*node.Job) {
	r.unserved = slices.DeleteFunc(r.unserved, func(w *waiter) bool {
		if len(jobs) == 0 || r.intended != nil && r.intended[w] != jobs[0].Queue || !slices.Contains(w.tubes, jobs[0].Queue) {
			return false
		}
		r.served[w], jobs = jobs[0], jobs[1:]
		return true
	})
}
