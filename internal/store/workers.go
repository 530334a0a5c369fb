package store

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"time"
)

// WorkerID identifies a process that holds jobs. 0 is none.
type WorkerID int64

// NewWorkerID returns a random id, so that none comes twice even after a restore or a failover.
// It has 53 bits, so that it survives JSON.
func NewWorkerID() WorkerID { return WorkerID(1 + rand.Int64N(1<<53-1)) }

// Worker is what a process says of itself in task_workers.
type Worker struct {
	ID       WorkerID
	Host     string
	PID      int
	Version  string
	Queues   []string
	Kinds    []string // none for a protocol server, which takes any
	Timeouts []int64  // of the kinds, in seconds
	Slots    int
	Busy     int // jobs held
	Lease    time.Duration
}

// Heartbeat starts or renews a worker's lease.
func (s *Store) Heartbeat(ctx context.Context, w Worker) error {
	queues, _ := json.Marshal(w.Queues) // strings always encode
	renewed, err := exec(ctx, s.db, bind(`
		UPDATE task_workers SET heartbeat_at = UTC_TIMESTAMP(6), suspected_at = NULL, busy = ?, queues = ? WHERE id = ?`,
		w.Busy, string(queues), w.ID))
	if err != nil || renewed > 0 {
		return err
	}
	kinds, _ := json.Marshal(w.Kinds)
	timeouts, _ := json.Marshal(w.Timeouts)
	_, err = exec(ctx, s.db, bind(`
		INSERT INTO task_workers (id, host, pid, version, queues, kinds, timeouts, slots, lease_ms, started_at, heartbeat_at)
		VALUES (?, LEFT(?, 255), ?, LEFT(?, 100), ?, ?, ?, ?, ?, UTC_TIMESTAMP(6), UTC_TIMESTAMP(6))`,
		w.ID, w.Host, w.PID, w.Version, string(queues), string(kinds), string(timeouts), w.Slots, w.Lease.Milliseconds()))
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

// Fleet is what ExpireWorkers found.
type Fleet struct {
	Left, Removed int  // workers
	Restart       bool // someone has asked this one to restart
}

// ExpireWorkers suspects silent workers and, if remove is set, ends the leases and the Sessions of dead ones, whose
// jobs Strays then finds.
func (s *Store) ExpireWorkers(ctx context.Context, self WorkerID, remove bool) (fleet Fleet, err error) {
	type row struct {
		id                     WorkerID
		overdue, dead, restart bool
	}
	rows, err := query(ctx, s.db, bind(`SELECT id, ?, IFNULL(?, 0), restart <> 0 FROM task_workers`, overdue, dead),
		func(r *row) []any { return []any{&r.id, &r.overdue, &r.dead, &r.restart} })
	if err != nil {
		return fleet, err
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
			return fleet, err
		}
		fleet.Removed += int(n)
		fleet.Restart = fleet.Restart || worker.id == self && worker.restart
	}
	fleet.Left = len(rows) - fleet.Removed
	return fleet, nil
}

// WorkerRow is a row of task_workers.
type WorkerRow struct {
	Worker
	StartedAt, HeartbeatAt time.Time
	Silent                 bool // for half its lease or more
	Restart                bool
}

// Workers returns every worker that has a row, in order of host and process id.
func (s *Store) Workers(ctx context.Context) ([]WorkerRow, error) {
	return readRows(ctx, s, bind(`
		SELECT id, ?, pid, ?, ?, ?, timeouts, slots, busy, ?, ?,
		       heartbeat_at < UTC_TIMESTAMP(6) - INTERVAL lease_ms * 500 MICROSECOND, restart <> 0
		FROM task_workers
		ORDER BY host, pid, id`,
		text("host"), text("version"), text("queues"), text("kinds"), microsOf("started_at"), microsOf("heartbeat_at")),
		func(w *WorkerRow) []any {
			return []any{
				&w.ID, &w.Host, &w.PID, &w.Version, (*array[string])(&w.Queues), (*array[string])(&w.Kinds), (*array[int64])(&w.Timeouts),
				&w.Slots, &w.Busy,
				(*instant)(&w.StartedAt), (*instant)(&w.HeartbeatAt), &w.Silent, &w.Restart,
			}
		})
}

// array scans a JSON array.
type array[T any] []T

func (a *array[T]) Scan(value any) error {
	*a = nil // or the next row would share this one's memory
	encoded, _ := value.([]byte)
	return json.Unmarshal(encoded, a)
}

// AskToRestart asks workers to finish their jobs and exit.
func (s *Store) AskToRestart(ctx context.Context, workers []WorkerID) error {
	_, err := s.change(ctx, bind(`UPDATE task_workers SET restart = TRUE WHERE id IN (?)`, list(workers)))
	return err
}

// Takes reports whether the worker would claim a job.
func (w Worker) Takes(queue, kind string) bool {
	return slices.Contains(w.Queues, queue) && (len(w.Kinds) == 0 || slices.Contains(w.Kinds, kind))
}

// Timeout returns the timeout of the worker's handler for a kind, or 0.
func (w Worker) Timeout(kind string) time.Duration {
	if i := slices.Index(w.Kinds, kind); i >= 0 && i < len(w.Timeouts) {
		return time.Duration(w.Timeouts[i]) * time.Second
	}
	return 0
}
