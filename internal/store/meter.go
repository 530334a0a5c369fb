package store

import (
	"math"
	"time"

	"github.com/quern-queue/quern"
)

// rateSlack is how late starts may be made up for. It covers the time from one look to the next, and lets any second
// hold under a twentieth more than its share.
const rateSlack = 45 * time.Millisecond

// meter applies the limits of a key or a queue.
type meter struct {
	quern.Limits
	nextStart time.Time // the earliest that the rate allows
	now       time.Time
}

// limitColumns selects what columns scans.
const limitColumns fragment = `IFNULL(max_running, 0), LEAST(IFNULL(start_every_us, 0), 4294967295000000) * 1000`

func (m *meter) columns() []any { return []any{&m.Concurrency, &m.Every} }

func (m meter) firstStart() time.Time {
	if m.nextStart.Sub(m.now) > m.Every { // the rate has been raised since
		return m.now
	}
	return m.now.Add(max(m.nextStart.Sub(m.now), -rateSlack))
}

// room returns how many jobs may be let through now. Of the running ones, unstarted have been let through and not
// claimed yet; they count against the rate too, or they would pile up and all start at once.
func (m meter) room(running, unstarted int) int {
	room := math.MaxInt32
	if m.Concurrency > 0 {
		room = m.Concurrency - running
	}
	if m.Every > 0 {
		if m.firstStart().After(m.now) {
			return 0
		}
		room = min(room, 1+int(m.now.Sub(m.firstStart())/m.Every), 1+int(rateSlack/m.Every)-unstarted)
	}
	return max(room, 0)
}

// after returns nextStart once n more jobs have been let through.
func (m meter) after(n int) time.Time { return m.firstStart().Add(time.Duration(n) * m.Every) }
