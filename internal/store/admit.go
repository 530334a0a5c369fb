package store

import (
	"context"
	"slices"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/lists"
)

// A job with a gate (an order key or a limit key) or with edges (things it waits for) is inserted blocked, and only
// Admit lets it go on. Whatever changes such a job, or one that others wait for, leaves a wake-up in the same commit.
// So claims never read keys, and plain jobs pay nothing.
const (
	// inFlow holds for the jobs whose changes need a wake-up.
	inFlow fragment = `(order_key IS NOT NULL OR limit_key IS NOT NULL OR waits OR awaited)`
	// readyStatus is the status of a job that is to run when it can. The column's default says the same.
	readyStatus fragment = `IF(waits OR order_key IS NOT NULL, 'blocked',
		IF(available_at > UTC_TIMESTAMP(6), 'delayed', IF(gate IS NULL, 'pending', 'blocked')))`
	// admissionDue holds if Admit has something to do.
	admissionDue fragment = `
		(SELECT MAX(id) FROM task_wakeups) IS NOT NULL OR IFNULL((SELECT MIN(wake_at) FROM task_gates) <= UTC_TIMESTAMP(6), FALSE)`
)

// requeue gives their readyStatus to jobs that tx has locked.
func requeue(ctx context.Context, tx Session, ids []int64) error {
	return requeueWaking(ctx, tx, ids, inFlow)
}

// requeueWaking is requeue that leaves a wake-up only for the jobs that meet a condition.
func requeueWaking(ctx context.Context, tx Session, ids []int64, condition fragment) error {
	if err := setStatus(ctx, tx, ids, readyStatus); err != nil {
		return err
	}
	return wakeThose(ctx, tx, ids, condition)
}

// Admission is the outcome of one round of Admit.
type Admission struct {
	Busy     bool          // another process is admitting, so nothing was done
	More     bool          // there is more to do at once
	Stuck    bool          // a job that is to go on is locked, so it is for a later round
	Released int           // jobs that are no longer blocked
	NextIn   time.Duration // until a gate's clock lets another through, or 0
}

// admitter is one round of Admit.
type admitter struct {
	Admission
	tx    Session
	limit int
	now   time.Time
	again Wakeup // for the next round
}

// Admit moves blocked jobs on: it sees to about limit jobs and gates of the wake-ups, and to also. One process at a
// time can, and it waits for no job's row.
func (s *Store) Admit(ctx context.Context, also Wakeup, limit int) (Admission, error) {
	a := admitter{limit: limit}
	err := s.transact(ctx, func(tx Session) (err error) {
		a.tx = tx
		if a.Busy, err = a.takeTurn(ctx); err != nil || a.Busy {
			return err
		}
		var wakeup Wakeup
		if wakeup, a.More, err = takeWakeups(ctx, tx, limit); err != nil {
			return err
		}
		if err := a.followEdges(ctx, lists.Distinct(slices.Concat(wakeup.jobs, also.jobs))); err != nil {
			return err
		}
		if err := a.openGates(ctx, slices.Concat(wakeup.gates, also.gates)); err != nil {
			return err
		}
		return a.again.leave(ctx, tx)
	})
	return a.Admission, err
}

func (a *admitter) takeTurn(ctx context.Context) (busy bool, _ error) {
	locked, err := query(ctx, a.tx, bind(`SELECT ? FROM task_gates WHERE id = 0 FOR UPDATE SKIP LOCKED`, microsNow),
		func(*struct{}) []any { return []any{(*instant)(&a.now)} })
	if err != nil || len(locked) > 0 {
		return false, err
	}
	rows, err := query(ctx, a.tx, `SELECT id FROM task_gates WHERE id = 0`, only[int64])
	if err == nil && len(rows) == 0 {
		_, err = exec(ctx, a.tx, `INSERT IGNORE INTO task_gates (id) VALUES (0)`)
	}
	return true, err
}

// lock is lockJobs. The jobs that it does not get, locked or changed since they were read, get another look.
func (a *admitter) lock(ctx context.Context, ids []int64, condition fragment) ([]int64, error) {
	got, err := lockJobs(ctx, a.tx, ids, condition)
	if missed := without(ids, got); len(missed) > 0 {
		a.Stuck = true
		a.again.jobs = append(a.again.jobs, missed...)
	}
	return got, err
}

// Patrol is how far a walk through the blocked jobs has come. The zero value is the start.
type Patrol struct {
	queues []Head
	from   Position
}

// Done reports whether the walk has reached the end, from where it starts again.
func (p *Patrol) Done() bool { return len(p.queues) == 0 }

// NextBlocked returns the next few blocked jobs that nothing stands before: the first at each gate, and those at none.
// Giving them to Admit makes up for the wake-ups that plain SQL does not leave.
func (s *Store) NextBlocked(ctx context.Context, p *Patrol, limit int) (found Wakeup, err error) {
	if p.Done() {
		if p.queues, err = s.Heads(ctx, nil, quern.Blocked); err != nil {
			return found, err
		}
	}
	for read := 0; !p.Done() && read < limit; {
		rows, err := query(ctx, s.db, bind(`
			SELECT sort_key, id FROM task_queue FORCE INDEX (by_status)
			WHERE status = 'blocked' AND queue = ? AND ?
			ORDER BY sort_key, id
			LIMIT ?`,
			p.queues[0].Queue, p.from.onward(), limit), positionColumns)
		if err != nil {
			return found, err
		}
		if read += len(rows); len(rows) < limit {
			p.queues, p.from = p.queues[1:], Position{}
		} else if last := rows[limit-1]; last.Key == 0 {
			p.from = Position{0, last.ID + 1}
		} else {
			p.from = Position{last.Key + 1, 0}
		}
		for _, row := range slices.CompactFunc(rows, func(a, b Position) bool { return a.Key == b.Key && a.Key != 0 }) {
			if found.jobs = append(found.jobs, row.ID); row.Key != 0 {
				found.gates = append(found.gates, row.Key)
			}
		}
	}
	return found, nil
}

func positionColumns(p *Position) []any { return []any{&p.Key, &p.ID} }
