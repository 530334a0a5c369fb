package worker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/node"
)

func TestTheDefaultAttemptsSpanAboutFourHours(t *testing.T) {
	var total time.Duration
	for attempt := 1; attempt < quern.DefaultMaxAttempts; attempt++ {
		total += wait(attempt, nil, 0.5)
	}
	require.InDelta(t, 4.26, total.Hours(), 0.01)
	require.InDelta(t, 14.4, wait(2, nil, 0).Seconds(), 0.001)
	require.InDelta(t, 17.6, wait(2, nil, 1).Seconds(), 0.001)
	require.InDelta(t, 12, wait(1<<31-1, nil, 0.5).Hours(), 0.001)
	require.Equal(t, time.Minute, wait(9, []time.Duration{time.Second, time.Minute}, 0))
}

func TestJobsAreClaimedAheadOnlyOnRecentEvidenceOfShortHandlers(t *testing.T) {
	now := time.Now()
	after := func(jobs int, each time.Duration) *pace {
		p := &pace{faded: now}
		for range jobs {
			p.observe(each)
		}
		return p
	}
	require.Equal(t, node.Demand{Free: 7}, after(0, 0).demand(10, 3, now))
	require.Equal(t, node.Demand{Free: 7}, after(1000, 6*time.Millisecond).demand(10, 3, now))
	require.Equal(t, node.Demand{Free: 7, Ahead: 6}, after(3, time.Microsecond).demand(10, 3, now))
	require.Equal(t, node.Demand{Free: 7, Ahead: 250}, after(1000, time.Millisecond).demand(10, 3, now))
	require.Equal(t, node.Demand{Free: 7, Ahead: maxAhead}, after(5000, time.Microsecond).demand(10, 3, now))
	require.Equal(t, node.Demand{}, after(1000, time.Millisecond).demand(10, 200, now), "a small claim waits for more room")
	require.Equal(t, node.Demand{Free: 10}, after(5000, time.Microsecond).demand(10, 0, now.Add(2*time.Second)))
}
