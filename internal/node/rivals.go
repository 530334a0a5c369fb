package node

import (
	"time"

	"github.com/quern-queue/quern/internal/store"
)

const (
	// largeClaim is the size from which a claim lasts long enough to get in the way of others.
	largeClaim = 200
	// longestYield bounds the delay that yielding can add to a job.
	longestYield = 300 * time.Millisecond
)

// yieldAfter returns how long a feed leaves a deep backlog to others, after a claim that began at from and took so long.
//
// A claim steps over each row that other claims have locked, which costs the server much of what taking it does. So the
// more run at once, the less gets done, and the pauses keep that to one or two. Of the other nodes, ids tell how many
// are rivals: the stretch that was taken since this feed's last claim, against the stretch that it has just taken.
func yieldAfter(from store.Position, batch store.Batch, took time.Duration, others int64) time.Duration {
	if !batch.More || len(batch.Jobs) < largeClaim || batch.Next.Key != from.Key || others < 1 {
		return 0
	}
	first := batch.Jobs[0].ID
	rivals := min(float64(first-from.ID)/float64(batch.Next.ID-first), float64(others))
	return min(time.Duration(float64(took)*rivals*2/3), longestYield)
}
