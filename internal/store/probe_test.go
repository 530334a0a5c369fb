package store_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/testdb"
)

func TestASweepFindsTheFirstJobsOfEachQueueWhateverItsName(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	queues := []string{"mail", "Mail", "null", "007", `it's "a\b" <?> 100%`, "é", "e", strings.Repeat("😀", 200)}
	var firsts []int64
	for i, queue := range queues {
		const insert = "INSERT INTO task_queue (queue, kind, priority, delay_seconds) VALUES (?, ?, ?, ?)"
		db.Do(insert, queue, "default", 9, 0)
		db.Do(insert, queue, "foreign", 1, 0)
		firsts = append(firsts, db.Do(insert, queue, "default", 5, 0))
		db.Do(insert, queue, "default", 5, 0)
		db.Do(insert, queue, "default", 1, 99*3600)
		db.Do(insert, queue, "default", 9, (i+1)*3600)
	}
	swept, err := store.New(db.DB.DB).Sweep(t.Context(), append(queues, "empty"), anyDefault)
	require.NoError(t, err)
	require.Equal(t, int64(6*len(queues)), swept.LastID)
	require.Zero(t, swept.Sightings[len(queues)])
	for i, queue := range queues {
		sighting := swept.Sightings[i]
		sighting.DueIn = sighting.DueIn.Round(time.Hour)
		require.Equal(t, store.Sighting{
			Ready: true, First: store.Position{Key: 5, ID: firsts[i]}, Delayed: true, DueIn: time.Duration(i+1) * time.Hour,
		}, sighting, queue)
	}
}
