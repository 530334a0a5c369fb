package node

import (
	"context"
	"slices"
	"time"

	"github.com/quern-queue/quern/internal/store"
)

// MySQL cannot notify, so the feed looks: often just after it had work, and less often the longer it is idle.
const (
	fastestLook = 2 * time.Millisecond
	slowestLook = 75 * time.Millisecond
	// slowSweep is how long claims wait for a sweep. One that takes longer goes on beside them.
	slowSweep = 10 * time.Millisecond
)

// watch is the state of the feed's search for ready jobs.
//
// A sweep looks at every queue from its head, and normally takes a fraction of a millisecond. Behind a backlog of
// other kinds, or while a backup holds back InnoDB's purge, it can take a second. So sweeps are paced by what they
// cost, and while they are slow a look at the newest rows finds fresh jobs in between.
type watch struct {
	sweeping   chan sweep // not nil while a sweep is under way
	sweptAt    time.Time
	sweepCost  time.Duration
	sawNothing bool      // this look was a sweep, and it found no delayed job that is due
	lastID     int64     // rows up to here have been looked at; valid after the first sweep
	nextDue    time.Time // of the first delayed job, if there is one
	lastWork   time.Time
	arrivalsAt time.Time // the earliest time for the next look at the newest rows
}

type sweep struct {
	store.Swept
	cost time.Duration
	err  error
}

// sweepPause is the time from one sweep to the next: enough that sweeps take a fifth of the time at most, and a
// twentieth while there are jobs to claim, as long as that keeps a job from being overtaken for over a second.
func sweepPause(cost time.Duration, busy bool) time.Duration {
	if busy {
		return max(4*cost, min(20*cost, 500*time.Millisecond))
	}
	return 4 * cost
}

// LookPause is the wait between two looks of a feed that has had no work for idle.
func LookPause(idle time.Duration) time.Duration { return min(max(idle/16, fastestLook), slowestLook) }

// look brings the lanes up to date, as far as it is time to.
func (f *Feed) look(ctx context.Context, filter store.Filter) error {
	w := &f.watch
	w.sawNothing = false
	if w.sweeping == nil && time.Since(w.sweptAt) >= sweepPause(w.sweepCost, f.anyReady()) {
		done := make(chan sweep, 1)
		w.sweeping = done
		go func() {
			start := time.Now()
			swept, err := f.node.Store.Sweep(ctx, f.node.Queues, filter)
			done <- sweep{swept, time.Since(start), err}
		}()
		select {
		case result := <-done:
			return f.swept(result)
		case <-time.After(slowSweep):
		}
	}
	select {
	case result := <-w.sweeping:
		return f.swept(result)
	default:
	}
	if w.sweepCost < slowSweep || time.Now().Before(w.arrivalsAt) {
		return nil
	}
	return f.lookAtArrivals(ctx, filter)
}

func (f *Feed) swept(result sweep) error {
	w := &f.watch
	w.sweeping = nil
	if result.err != nil {
		return result.err
	}
	w.sweptAt, w.sweepCost, w.lastID = time.Now(), result.cost, result.LastID
	w.sawNothing, w.nextDue = true, time.Time{}
	if result.Wakeups {
		f.node.Wake()
	}
	for i, sighting := range result.Sightings {
		lane := &f.lanes[i]
		if sighting.Ready && (!lane.ready || sighting.First.Before(lane.from)) {
			lane.ready, lane.from = true, sighting.First
		}
		switch due := w.sweptAt.Add(min(sighting.DueIn, time.Hour)); {
		case !sighting.Delayed:
		case sighting.DueIn <= 0:
			w.sawNothing = false
			f.node.askToPromote(lane.queue)
		case w.nextDue.IsZero() || due.Before(w.nextDue):
			w.nextDue = due
		}
	}
	return nil
}

func (f *Feed) lookAtArrivals(ctx context.Context, filter store.Filter) error {
	w := &f.watch
	start := time.Now()
	arrivals, err := f.node.Store.Arrivals(ctx, w.lastID, filter)
	if err != nil {
		return err
	}
	w.arrivalsAt = time.Now().Add(sweepPause(time.Since(start), f.anyReady()))
	for _, arrival := range arrivals {
		w.lastID = arrival.ID
		if !arrival.Ready {
			continue
		}
		if i := slices.Index(f.node.Queues, arrival.Queue); i >= 0 {
			lane := &f.lanes[i]
			if arrival.Before(lane.from) || !lane.ready && lane.from == (store.Position{}) {
				lane.from = arrival.Position
			}
			lane.ready = true
		}
	}
	return nil
}

// rest waits until it is time to look again.
func (f *Feed) rest(ctx context.Context) {
	w := &f.watch
	pause := LookPause(time.Since(w.lastWork))
	if untilDue := time.Until(w.nextDue); untilDue > 0 {
		pause = min(pause, untilDue)
	}
	select {
	case <-time.After(pause):
	case <-f.node.madeReady:
		w.lastWork = time.Now()
	case <-ctx.Done():
	}
}
