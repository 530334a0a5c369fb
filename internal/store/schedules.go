package store

import (
	"context"
	"errors"
	"time"
)

// Schedule is a row of task_schedules. A NULL is the zero value.
type Schedule struct {
	Name, Cron, Timezone string
	Paused               bool
	RunAskedAt           time.Time // when someone asked for a run beside the ticks
	NextAt               time.Time // the first tick that is neither run nor skipped
	LastAt               time.Time // the last tick that ran
	LastBatchID          int64
	LastError            string
	Failures             int // of the tick at NextAt
	RetryAt              time.Time

	Definition  string
	DefinedAt   time.Time // when the youngest process with this definition started
	TendedUntil time.Time // a process with this definition is taken to be alive until then

	Now time.Time // the server's clock when the row was read
}

func readSchedules(ctx context.Context, on Session, rest fragment) ([]Schedule, error) {
	return query(ctx, on, bind(`
		SELECT CAST(name AS BINARY), CAST(cron AS BINARY), timezone, paused <> 0, ?, ?, ?, IFNULL(last_batch_id, 0),
		       IFNULL(CAST(last_error AS BINARY), X''), failures, ?, definition, ?, ?, ?
		FROM task_schedules ?`,
		microsOf("run_asked_at"), microsOf("next_at"), microsOf("last_at"), microsOf("retry_at"), microsOf("defined_at"), microsOf("tended_until"), microsNow, rest),
		func(s *Schedule) []any {
			return []any{
				&s.Name, &s.Cron, &s.Timezone, &s.Paused, (*instant)(&s.RunAskedAt), (*instant)(&s.NextAt), (*instant)(&s.LastAt), &s.LastBatchID,
				&s.LastError, &s.Failures, (*instant)(&s.RetryAt), &s.Definition, (*instant)(&s.DefinedAt),
				(*instant)(&s.TendedUntil), (*instant)(&s.Now),
			}
		})
}

// Schedules returns every schedule, in order of name.
func (s *Store) Schedules(ctx context.Context) ([]Schedule, error) {
	return read(ctx, s, func(on Session) ([]Schedule, error) { return readSchedules(ctx, on, "ORDER BY name") })
}

// Now returns the server's clock.
func (s *Store) Now(ctx context.Context) (time.Time, error) {
	return read(ctx, s, func(on Session) (now time.Time, err error) {
		err = queryRow(ctx, on, "SELECT "+microsNow, (*instant)(&now))
		return now, err
	})
}

// AddSchedule gives a schedule a row, with no position yet, unless it has one. It does not wait for a tick.
func (s *Store) AddSchedule(ctx context.Context, name, cron, timezone string) error {
	return s.transact(ctx, func(tx Session) error {
		rows, err := readSchedules(ctx, tx, bind("WHERE name = ?", name))
		if err == nil && len(rows) == 0 {
			_, err = exec(ctx, tx, bind(`INSERT IGNORE INTO task_schedules (name, cron, timezone) VALUES (?, ?, ?)`, name, cron, timezone))
		}
		return err
	})
}

// ChangeSchedule locks a schedule's row, and commits what change does to it together with what change does in tx.
// It returns false if there is no such row, or if another session has it locked.
//
// A schedule's row is locked before any of task_batches or task_queue.
func (s *Store) ChangeSchedule(ctx context.Context, name string, change func(tx Session, row *Schedule) error) (found bool, err error) {
	return s.changeSchedule(ctx, name, "FOR UPDATE SKIP LOCKED", change)
}

func (s *Store) changeSchedule(ctx context.Context, name string, lock fragment, change func(tx Session, row *Schedule) error) (found bool, err error) {
	err = s.transact(ctx, func(tx Session) error {
		rows, err := readSchedules(ctx, tx, bind("WHERE name = ? ?", name, lock))
		if found = len(rows) > 0; err != nil || !found {
			return err
		}
		row := rows[0]
		if err := change(tx, &row); err != nil || row == rows[0] {
			return err
		}
		_, err = exec(ctx, tx, bind(`
			UPDATE task_schedules
			SET cron = ?, timezone = ?, paused = ?, run_asked_at = ?, next_at = ?, last_at = ?, last_batch_id = ?, last_error = ?,
			    failures = ?, retry_at = ?, definition = ?, defined_at = ?, tended_until = ?
			WHERE name = ?`,
			row.Cron, row.Timezone, row.Paused, orNull(row.RunAskedAt), orNull(row.NextAt), orNull(row.LastAt), orNull(row.LastBatchID), orNull(row.LastError),
			row.Failures, orNull(row.RetryAt), row.Definition, orNull(row.DefinedAt), orNull(row.TendedUntil), name))
		return err
	})
	return found, err
}

// The errors of AwaitSchedule.
var (
	ErrNoSchedule = errors.New("there is no such schedule")
	ErrTicking    = errors.New("a tick of the schedule is under way: try again when it is enqueued")
)

// AwaitSchedule is ChangeSchedule that waits for the row, as long as the session waits for any lock.
func (s *Store) AwaitSchedule(ctx context.Context, name string, change func(tx Session, row *Schedule) error) error {
	switch found, err := s.changeSchedule(ctx, name, "FOR UPDATE", change); {
	case !found && IsLockTimeout(err):
		return ErrTicking
	case !found && err == nil:
		return ErrNoSchedule
	default:
		return err
	}
}

// KeepAlive keeps the server from ending a session of Quern's own pool as idle.
func KeepAlive(ctx context.Context, tx Session) error {
	_, err := exec(ctx, tx, `DO 0`)
	return err
}

// MoveOn makes next the schedule's next tick, with no failure against it.
func (s *Schedule) MoveOn(next time.Time) { s.NextAt, s.Failures, s.RetryAt = next, 0, time.Time{} }
