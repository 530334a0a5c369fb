package worker

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/quern-queue/quern/internal/outcome"
)

const (
	// watchEvery is the precision of timeouts. One watchdog costs short jobs less than a timer each.
	watchEvery = 50 * time.Millisecond
	// grace is how long a handler may take to return after its context has ended.
	grace = 3 * time.Second
)

// watch ends attempts that time out, abandons handlers that ignore that, and hands back jobs that were claimed ahead
// and have not started.
func (s *slots) watch(ctx context.Context) {
	ticker := time.NewTicker(watchEvery)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		now := time.Now()
		s.mu.Lock()
		if len(s.waiting) > 0 && now.Sub(s.waiting[0].ClaimedAt) > stale {
			s.handBackExcess()
			s.pace = pace{}
		}
		running := slices.Collect(maps.Keys(s.running))
		s.pace.stuck = 0
		for _, a := range running {
			if now.Sub(a.started) > horizon {
				s.pace.stuck++
			}
		}
		s.mu.Unlock()
		for _, a := range running {
			s.inspect(a, now)
		}
	}
}

func (s *slots) inspect(a *attempt, now time.Time) {
	switch {
	case a.Context.Err() == nil:
		if a.overdue(now) {
			a.job.Cancel(outcome.TimedOut(a.view.Timeout))
		}
	case a.endedAt.IsZero():
		a.endedAt = now
	case now.Sub(a.endedAt) >= grace:
		cause := context.Cause(a.Context)
		err := fmt.Errorf("%w, and the handler ignored its context, so it was left running", cause)
		if a.ownTime.Load() {
			err = outcome.OwnTrouble{Err: errors.New("the database did not answer")}
		}
		if s.abandon(a, err) {
			s.worker.config.Logger.Error("a handler is still running after its context ended: its slot is freed and its result will be ignored",
				"job_id", a.job.ID, "kind", a.job.Kind, "cause", cause)
		}
	}
}
