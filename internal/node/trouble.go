package node

import (
	"context"
	"sync"
	"time"

	"github.com/quern-queue/quern/internal/store"
)

const (
	// retryPause is the wait before a statement that failed is tried again.
	retryPause = 250 * time.Millisecond
	// reportEvery keeps an outage, which every loop meets at once, from flooding the log.
	reportEvery = 10 * time.Second
)

// trouble remembers the last report of a failing statement.
type trouble struct {
	mu       sync.Mutex
	doing    string
	reported time.Time
}

// succeeded reports whether err, from one of the node's own statements, is nil. If it is not, the caller tries again
// later: succeeded logs it, or fails the node if waiting cannot mend it.
func (n *Node) succeeded(ctx context.Context, doing string, err error) bool {
	t := &n.trouble
	t.mu.Lock()
	defer t.mu.Unlock()
	switch {
	case err == nil:
		if t.doing == doing {
			n.Log.Info("the database answers again", "doing", doing)
			t.doing = ""
		}
	case ctx.Err() != nil:
	case store.IsMistake(err):
		n.fail(err)
	case time.Since(t.reported) >= reportEvery:
		n.Log.Warn("waiting for the database", "doing", doing, "error", err)
		t.doing, t.reported = doing, time.Now()
	}
	return err == nil
}

// Report treats an error from a statement that the node's owner ran on Quern's tables like one of the node's own.
func (n *Node) Report(doing string, err error) { n.succeeded(context.Background(), doing, err) }
