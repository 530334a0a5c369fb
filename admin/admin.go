// Package admin inspects jobs and queues.
package admin

import (
	"database/sql"

	"github.com/quern-queue/quern/internal/store"
)

// Admin is an operator's view of one database. It is safe for concurrent use.
type Admin struct {
	store *store.Store
}

// New returns an Admin on the application's pool, whatever options its DSN has.
func New(db *sql.DB) *Admin { return &Admin{store: store.New(db)} }
