package store

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"time"
)

// WorkerID identifies a process that holds jobs. 0 is none.
type WorkerID int64

// NewWorkerID returns a random id, so that none comes twice even after a restore or a failover.
// It has 53 bits, so that it survives JSON.
func NewWorkerID() WorkerID { return WorkerID(1 + rand.Int64N(1<<53-1)) }

// Worker is what a process says of itself in task_workers.
type Worker struct {
	ID      WorkerID
	Host    string
	PID     int
	Version string
	Queues  []string
	Kinds   []string
	Slots   int
	Lease   time.Duration
}

// Heartbeat starts or renews a worker's lease.
func (s *Store) Heartbeat(ctx context.Context, w Worker) error {
	renewed, err := exec(ctx, s.db, bind(`
		UPDATE task_workers SET heartbeat_at = UTC_TIMESTAMP(6), suspected_at = NULL WHERE id = ?`, w.ID))
	if err != nil || renewed > 0 {
		return err
	}
	queues, _ := json.Marshal(w.Queues) // strings always encode
	kinds, _ := json.Marshal(w.Kinds)
	_, err = exec(ctx, s.db, bind(`
		INSERT INTO task_workers (id, host, pid, version, queues, kinds, slots, lease_ms, started_at, heartbeat_at)
		VALUES (?, LEFT(?, 255), ?, LEFT(?, 100), ?, ?, ?, ?, UTC_TIMESTAMP(6), UTC_TIMESTAMP(6))`,
		w.ID, w.Host, w.PID, w.Version, string(queues), string(kinds), w.Slots, w.Lease.Milliseconds()))
	return err
}

// Retire ends a worker's lease.
func (s *Store) Retire(ctx context.Context, worker WorkerID) error {
	_, err := exec(ctx, s.db, bind(`DELETE FROM task_workers WHERE id = ?`, worker))
	return err
}

// A worker is declared dead in two steps. One that has been silent for half its lease is suspected; it is dead when
// its lease has run out and it has been suspected for a fifth of the lease. After an outage of the server every lease
// has run out, and that last wait gives live workers the time to come back.
const (
	overdue fragment = `suspected_at IS NULL AND heartbeat_at < UTC_TIMESTAMP(6) - INTERVAL lease_ms * 500 MICROSECOND`
	dead    fragment = `suspected_at < UTC_TIMESTAMP(6) - INTERVAL lease_ms * 200 MICROSECOND
		AND heartbeat_at < UTC_TIMESTAMP(6) - INTERVAL lease_ms * 1000 MICROSECOND`
)

// ExpireWorkers suspects silent workers and, if remove is set, ends the leases and the Sessions of dead ones, whose
// jobs Strays then finds. It returns how many workers are left and how many it removed.
func (s *Store) ExpireWorkers(ctx context.Context, remove bool) (left, removed int, err error) {
	type row struct {
		id            WorkerID
		overdue, dead bool
	}
	rows, err := query(ctx, s.db, bind(`SELECT id, ?, IFNULL(?, 0) FROM task_workers`, overdue, dead),
		func(r *row) []any { return []any{&r.id, &r.overdue, &r.dead} })
	if err != nil {
		return 0, 0, err
	}
	for _, worker := range rows {
		var n int64
		switch {
		case worker.overdue:
			_, err = exec(ctx, s.db, bind(`UPDATE task_workers SET suspected_at = UTC_TIMESTAMP(6) WHERE id = ? AND ?`, worker.id, overdue))
		case worker.dead && remove:
			// Sessions first, so that the row is still there for another try if this one breaks off.
			if err = s.endSessions(ctx, workerLocks(worker.id)); err == nil {
				n, err = exec(ctx, s.db, bind(`DELETE FROM task_workers WHERE id = ? AND ?`, worker.id, dead))
			}
		}
		if err != nil {
			return 0, 0, err
		}
		removed += int(n)
	}
	return len(rows) - removed, removed, nil
}
