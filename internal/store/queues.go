package store

import (
	"context"
	"database/sql"
	"time"

	"github.com/quern-queue/quern"
)

// DefaultKeep is how long completed and cancelled jobs are kept in a queue that does not say.
const DefaultKeep = 7 * 24 * time.Hour

// QueueSettings is a row of task_queue_settings. The zero value is a queue without one.
type QueueSettings struct {
	Paused   bool
	ResumeAt time.Time // zero if the pause lasts until someone ends it
	Ends     time.Time // ResumeAt by this process's clock, for its timers
	quern.Limits
	keep, keepFailed sql.NullInt64
}

// Retention returns how long the queue keeps jobs of a finished status, and false if it keeps them for ever.
func (q QueueSettings) Retention(status quern.Status) (time.Duration, bool) {
	if status == quern.Failed || status == quern.Buried {
		return time.Duration(q.keepFailed.Int64) * time.Second, q.keepFailed.Valid
	}
	if !q.keep.Valid {
		return DefaultKeep, true
	}
	return time.Duration(q.keep.Int64) * time.Second, true
}

// QueueSettings returns the settings of the queues that have any, by name.
func (s *Store) QueueSettings(ctx context.Context) (map[string]QueueSettings, error) {
	type row struct {
		queue string
		QueueSettings
		now time.Time
	}
	rows, err := readRows(ctx, s, bind(`
		SELECT ?, paused AND (resume_at IS NULL OR resume_at > UTC_TIMESTAMP(6)),
		       IF(paused AND resume_at > UTC_TIMESTAMP(6), ?, NULL), keep_seconds, keep_failed_seconds, ?, ?
		FROM task_queue_settings`,
		text("queue"), microsOf("resume_at"), limitColumns, microsNow),
		func(r *row) []any {
			return []any{&r.queue, &r.Paused, (*instant)(&r.ResumeAt), &r.keep, &r.keepFailed, &r.Concurrency, &r.Every, (*instant)(&r.now)}
		})
	settings := make(map[string]QueueSettings, len(rows))
	for _, row := range rows {
		if !row.ResumeAt.IsZero() {
			row.Ends = time.Now().Add(row.ResumeAt.Sub(row.now))
		}
		settings[trimName(row.queue)] = row.QueueSettings
	}
	return settings, err
}

// QueueChange says what to change about a queue. What is nil stays.
type QueueChange struct {
	Paused           *bool
	PauseFor         time.Duration  // 0 is until someone ends it
	Keep, KeepFailed *time.Duration // a negative one is the default
	Concurrency      *int
	Every            *time.Duration
}

// ChangeQueue applies a change, which must not be empty.
func (s *Store) ChangeQueue(ctx context.Context, queue string, change QueueChange) error {
	var columns, values []fragment
	set := func(column, value fragment) { columns, values = append(columns, column), append(values, value) }
	if change.Paused != nil {
		set("paused", bind("?", *change.Paused))
		set("resume_at", bind("IF(?, UTC_TIMESTAMP(6) + ?, NULL)", change.PauseFor > 0, change.PauseFor))
	}
	for column, keep := range map[fragment]*time.Duration{"keep_seconds": change.Keep, "keep_failed_seconds": change.KeepFailed} {
		if keep != nil {
			set(column, bind("IF(?, LEAST(?, 4294967295), NULL)", *keep >= 0, seconds(min(*keep, 1<<62))))
		}
	}
	if change.Concurrency != nil {
		set("max_running", orNull(*change.Concurrency))
	}
	if change.Every != nil {
		set("start_every_us", everyMicros(*change.Every))
	}
	_, err := s.change(ctx, bind(`INSERT INTO task_queue_settings (queue, ?) VALUES (?, ?) ON DUPLICATE KEY UPDATE ?`,
		list(columns), queue, list(values), join(columns, ", ", func(c fragment) fragment { return bind("? = VALUES(?)", c, c) })))
	if err != nil {
		return err
	}
	// So that a queue with nothing to it, such as a mistyped one, is not listed for ever.
	_, err = s.change(ctx, bind(`
		DELETE FROM task_queue_settings
		WHERE queue = ? AND NOT paused AND COALESCE(keep_seconds, keep_failed_seconds, max_running, start_every_us) IS NULL`, queue))
	return err
}

// everyMicros rounds up, so that a rate is never exceeded.
func everyMicros(every time.Duration) fragment {
	return orNull((every + time.Microsecond - 1).Microseconds())
}

// queueRoom returns how many jobs, up to most, a claim may take from a queue that has limits. It locks the queue's
// settings, so that claims take turns; while another has them there is no room.
func queueRoom(ctx context.Context, tx Session, queue string, most int) (meter, int, error) {
	meters, err := query(ctx, tx, bind(`
		SELECT ?, ?, ? FROM task_queue_settings WHERE queue = ? FOR UPDATE SKIP LOCKED`,
		limitColumns, microsOf("next_start_at"), microsNow, queue),
		func(m *meter) []any { return append(m.columns(), (*instant)(&m.nextStart), (*instant)(&m.now)) })
	if err != nil || len(meters) == 0 {
		return meter{}, 0, err
	}
	m, running := meters[0], 0
	if m.Concurrency > 0 {
		err = queryRow(ctx, tx, countLane(quern.Processing, queue, m.Concurrency), &running)
	}
	return m, min(most, m.room(running, 0)), err
}

// chargeQueue counts started jobs against the rate that queueRoom read.
func chargeQueue(ctx context.Context, tx Session, queue string, m meter, started int) error {
	if m.Every == 0 || started == 0 {
		return nil
	}
	_, err := exec(ctx, tx, bind(`UPDATE task_queue_settings SET next_start_at = ? WHERE queue = ?`, m.after(started), queue))
	return err
}
