package worker

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern/internal/node"
)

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
