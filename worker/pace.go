package worker

import (
	"time"

	"github.com/quern-queue/quern/internal/node"
)

// A worker takes no more than it is about to run. But a claim takes milliseconds, so while handlers take less than
// that, it claims ahead as many jobs as its slots get through within horizon.
const (
	horizon  = 25 * time.Millisecond
	short    = 5 * time.Millisecond // the mean duration up to which handlers count as very short
	maxAhead = 2000
	// stale is how long a job that was claimed ahead may wait before it is handed back.
	stale = 4 * horizon
)

// pace measures how long handlers have been taking. The zero value knows nothing, and claims nothing ahead.
type pace struct {
	jobs  float64 // recent jobs, each counting for less as it ages
	took  float64 // their durations, weighted likewise
	faded time.Time
	stuck int // slots taken by long jobs, which will not help with those claimed ahead
}

func (p *pace) observe(took time.Duration) {
	p.jobs++
	p.took += float64(took)
}

// demand returns what to claim for a worker whose slots and buffer hold active jobs. It is zero if a claim should wait.
func (p *pace) demand(slots, active int, now time.Time) node.Demand {
	const halfLife = 100 * time.Millisecond
	if halvings := now.Sub(p.faded) / halfLife; halvings > 0 {
		weight := 1 / float64(uint64(1)<<min(halvings, 62))
		p.jobs, p.took, p.faded = p.jobs*weight, p.took*weight, now
	}
	ahead := 0
	if p.jobs >= 1 && p.took/p.jobs < float64(short) {
		// It never runs far ahead of its evidence: a few quick jobs say little about the next thousand.
		ahead = int(min(float64(slots-p.stuck)*float64(horizon)*p.jobs/max(p.took, 1), 2*p.jobs, maxAhead))
	}
	free := max(slots-active, 0)
	room := slots + ahead - active
	if free == 0 && room < max(ahead/2, 1) {
		return node.Demand{}
	}
	return node.Demand{Free: free, Ahead: room - free}
}
