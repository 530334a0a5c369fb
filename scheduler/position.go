package scheduler

import (
	"time"

	"github.com/quern-queue/quern/internal/store"
)

// The functions of this file decide, without I/O, what a visit does to a schedule's locked row.

const (
	// tolerance is how late a tick may be found before it counts as missed.
	tolerance = 2 * time.Second
	// longestRetry bounds the wait before a tick that failed is tried again.
	longestRetry = time.Minute
)

// adopt makes the row this plan's, unless it is another definition's that has the better right, and says which.
//
// During a rolling deploy two definitions of a schedule are alive. Only one may tick, or a job moved from 03:00 to
// 04:00 would run at both. That of the process that started last wins, for as long as any process tends it
// and runs its ticks on time.
func (p *plan) adopt(row *store.Schedule, started time.Time, lease time.Duration) bool {
	if row.Definition != p.definition {
		if row.DefinedAt.After(started) && row.TendedUntil.After(row.Now) && wait(row) > -tolerance/2 {
			return false
		}
		// A tick that is due stays due. Otherwise the new times count from now, not from the last tick.
		if row.NextAt.After(row.Now) {
			row.NextAt = time.Time{}
		}
		row.Cron, row.Timezone, row.Definition = p.Cron, p.Timezone, p.definition
		row.DefinedAt, row.RetryAt, row.TendedUntil = started, time.Time{}, time.Time{}
	}
	if started.After(row.DefinedAt) {
		row.DefinedAt = started
	}
	if row.TendedUntil.Sub(row.Now) < lease*3/4 {
		row.TendedUntil = row.Now.Add(lease)
	}
	if row.NextAt.IsZero() {
		row.NextAt = p.spec.Next(row.Now)
	}
	return true
}

// due moves the row past the ticks that are not to run, and reports whether the one at NextAt is to run now.
// This process has been in touch with the database since the time since: a later tick is late, but was not missed.
func (p *plan) due(row *store.Schedule, since time.Time) bool {
	missed := row.Now.Sub(row.NextAt) > tolerance
	switch {
	case row.NextAt.After(row.Now):
		return false
	case row.Paused, missed && p.Missed == MissedSkip && row.Failures == 0 && row.NextAt.Before(since):
		p.pass(row, row.Now)
		return false
	case row.RetryAt.After(row.Now):
		return false
	case missed && p.Missed != MissedAll:
		if latest := p.spec.Latest(row.Now); latest.After(row.NextAt) {
			row.NextAt = latest
		}
	}
	return true
}

// pass moves the row on to the first tick after t.
func (p *plan) pass(row *store.Schedule, t time.Time) { row.MoveOn(p.spec.Next(t)) }

// failed notes that the tick at NextAt could not be enqueued, after trying for took.
func failed(row *store.Schedule, err error, took time.Duration) {
	row.LastError = store.ErrorText(err.Error())
	row.RetryAt = row.Now.Add(took + min(time.Second<<min(row.Failures, 10), longestRetry))
	row.Failures++
}

// wait is how long after the row was read there is next something to do.
func wait(row *store.Schedule) time.Duration {
	return max(row.NextAt.Sub(row.Now), row.RetryAt.Sub(row.Now))
}
