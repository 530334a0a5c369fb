// Package admin inspects and changes jobs, queues, workers, batches and schedules.
//
// Its results encode as the JSON that the commands print. Their times are by the database's clock, in UTC.
package admin

import (
	"database/sql"
	"errors"
	"fmt"

	"github.com/quern-queue/quern/internal/store"
)

var (
	// ErrNotFound is wrapped by the error for a job, a batch or a schedule that does not exist.
	ErrNotFound = errors.New("not found")
	// ErrRefused is wrapped by the error for a request that is malformed, or for a job whose status does not allow it.
	ErrRefused = errors.New("refused")
)

// Admin is an operator's view of one database. It is safe for concurrent use.
type Admin struct {
	store *store.Store
}

// New returns an Admin on the application's pool, whatever options its DSN has.
func New(db *sql.DB) *Admin { return &Admin{store: store.New(db)} }

// sorted is an error whose message stands by itself, and which is of a sort that callers can test for.
type sorted struct {
	error
	sort error
}

func (e sorted) Is(target error) bool { return target == e.sort }

func (e sorted) Unwrap() error { return e.error }

func notFoundf(format string, args ...any) error {
	return sorted{fmt.Errorf(format, args...), ErrNotFound}
}
func refusedf(format string, args ...any) error {
	return sorted{fmt.Errorf(format, args...), ErrRefused}
}
