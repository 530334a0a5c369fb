// Package memo keeps those who watch a database from loading it, however many they are.
package memo

import (
	"context"
	"sync"
	"time"
)

const (
	// A reading is kept for restFactor times as long as it took, but at least for shortest and at most for longest.
	shortest, longest = time.Second, 30 * time.Second
	restFactor        = 40
	patience          = 8 * time.Second
)

// Reading is a value that is costly to read. The zero value has not been read.
type Reading[T any] struct {
	mu    sync.Mutex
	value T
	err   error
	until time.Time
}

// Get returns the last value while that is fresh. Otherwise it calls read, for itself and for all who call meanwhile.
func (r *Reading[T]) Get(read func(context.Context) (T, error)) (T, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if start := time.Now(); start.After(r.until) {
		ctx, cancel := context.WithTimeout(context.Background(), patience)
		defer cancel()
		keep := shortest
		if r.value, r.err = read(ctx); r.err == nil {
			keep = min(max(restFactor*time.Since(start), shortest), longest)
		}
		r.until = time.Now().Add(keep)
	}
	return r.value, r.err
}

// Forget makes the next Get read again.
func (r *Reading[T]) Forget() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.until = time.Time{}
}
