// Package quern is the vocabulary of Quern, a job queue that lives in a MySQL or MariaDB database.
//
// A [Kind] names a sort of work and the type of its params. [Kind.New] makes a [Task], which package producer
// enqueues as a row of the table task_queue. Package worker claims the row and passes it, as a [Job], to the
// kind's handler. Package migrations creates the tables.
package quern

import (
	"errors"
	"time"
)

// What a job gets when neither its task nor its kind says otherwise.
const (
	DefaultQueue       = "default"
	DefaultPriority    = 1024
	DefaultMaxAttempts = 10
	DefaultTimeout     = 30 * time.Minute
)

// Limits on a task. One that exceeds them is refused before anything is sent to the server.
const (
	MaxParamsBytes = 4 << 20
	MaxMetaBytes   = 8 << 10 // keys and values together
	MaxNameLength  = 200     // characters, in a key or the name of a queue, a kind or a batch
	MaxParents     = 100_000 // jobs that one job waits for
)

var (
	// ErrInvalid is wrapped by every error about a task that cannot be enqueued as it is. Trying again will not help.
	ErrInvalid = errors.New("invalid task")

	// ErrSchema is wrapped by every error about tables that are missing, out of date or not Quern's.
	ErrSchema = errors.New("schema is not ready")
)
