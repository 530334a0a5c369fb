package node

import (
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/quern-queue/quern/internal/store"
)

func TestAFeedYieldsOnlyToRivalsForADeepBacklog(t *testing.T) {
	const ms = time.Millisecond
	for name, c := range map[string]struct {
		first, jobs, others, key int64
		emptied                  bool
		want                     time.Duration
	}{
		"three rivals":                    {first: 3001, jobs: 1000, others: 7, want: 60 * ms},
		"others serve other queues":       {first: 1, jobs: 1000, others: 7},
		"a gap in the ids, and no others": {first: 3001, jobs: 1000},
		"a gap, and one other":            {first: 900_001, jobs: 1000, others: 1, want: 20 * ms},
		"a large fleet":                   {first: 900_001, jobs: 1000, others: 99, want: longestYield},
		"a small claim":                   {first: 3001, jobs: 100, others: 7},
		"the end of the backlog":          {first: 3001, jobs: 1000, others: 7, emptied: true},
		"another priority":                {first: 3001, jobs: 1000, others: 7, key: 1},
	} {
		batch := store.Batch{Jobs: make([]store.Claimed, c.jobs), Next: store.Position{Key: c.key, ID: c.first + c.jobs}, More: !c.emptied}
		batch.Jobs[0].ID = c.first
		assert.Equal(t, c.want, yieldAfter(store.Position{ID: 1}, batch, 30*ms, c.others), name)
	}
}

func TestAPruneThatKeepsLosingStopsGivingWay(t *testing.T) {
	assert.EqualValues(t, 3, pruneParts(time.Minute))
	assert.EqualValues(t, 1, pruneParts(time.Hour))
}
