package outcome

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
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
