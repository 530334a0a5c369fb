// Package trouble decides what a long-running process does when one of Quern's own statements fails: it says so and
// tries again, unless waiting cannot help.
package trouble

import (
	"context"
	"log/slog"
	"sync"
	"time"

	"github.com/quern-queue/quern/internal/store"
)

const (
	// RetryPause is the wait before a statement that failed is tried again.
	RetryPause = 250 * time.Millisecond
	// reportEvery keeps an outage, which every loop meets at once, from flooding the log.
	reportEvery = 10 * time.Second
)

// Reporter gets the outcomes of statements from any number of goroutines.
type Reporter struct {
	log    *slog.Logger
	failed context.Context
	fail   context.CancelCauseFunc

	mu       sync.Mutex
	doing    string // what the last report was about
	reported time.Time
}

// NewReporter returns a reporter that has seen no trouble.
func NewReporter(log *slog.Logger) *Reporter {
	r := &Reporter{log: log}
	r.failed, r.fail = context.WithCancelCause(context.Background())
	return r
}

// Failed returns a context that ends on the first mistake that waiting cannot mend, with that as its cause.
func (r *Reporter) Failed() context.Context { return r.failed }

// Check reports whether err is nil. If it is not, the caller should try again later; Check has logged it, or ended
// Failed. An error that comes after ctx has ended is ignored.
func (r *Reporter) Check(ctx context.Context, doing string, err error) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case err == nil:
		if r.doing == doing {
			r.log.Info("the database answers again", "doing", doing)
			r.doing = ""
		}
	case ctx.Err() != nil:
	case store.IsMistake(err):
		r.fail(err)
	case time.Since(r.reported) >= reportEvery:
		r.log.Warn("waiting for the database", "doing", doing, "error", err)
		r.doing, r.reported = doing, time.Now()
	}
	return err == nil
}

// Persist calls do until it succeeds. It gives up on a mistake, and when ctx ends.
func (r *Reporter) Persist(ctx context.Context, doing string, do func(context.Context) error) error {
	for !r.Check(ctx, doing, do(ctx)) {
		if err := context.Cause(r.failed); err != nil {
			return err
		}
		if !Sleep(ctx, RetryPause) {
			return ctx.Err()
		}
	}
	return nil
}

// Sleep waits for d, and returns false if ctx ends first.
func Sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-time.After(d):
		return ctx.Err() == nil
	case <-ctx.Done():
		return false
	}
}
