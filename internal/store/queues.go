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
	Paused           bool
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
	return queueSettings(ctx, s.db)
}

func queueSettings(ctx context.Context, on Session) (map[string]QueueSettings, error) {
	type row struct {
		queue string
		QueueSettings
	}
	rows, err := query(ctx, on, `
		SELECT CAST(queue AS BINARY), paused AND (resume_at IS NULL OR resume_at > UTC_TIMESTAMP(6)),
		       keep_seconds, keep_failed_seconds
		FROM task_queue_settings`,
		func(r *row) []any { return []any{&r.queue, &r.Paused, &r.keep, &r.keepFailed} })
	settings := make(map[string]QueueSettings, len(rows))
	for _, row := range rows {
		settings[trimName(row.queue)] = row.QueueSettings
	}
	return settings, err
}

// Count is the number of jobs of one status in one queue.
type Count struct {
	Queue  string
	Status quern.Status
	Jobs   int64
}

// Counts counts every job, as of one moment, and reads the queues' settings.
func (s *Store) Counts(ctx context.Context) (counts []Count, settings map[string]QueueSettings, err error) {
	err = s.transact(ctx, func(tx Session) error {
		counts, err = query(ctx, tx, `
			SELECT CAST(queue AS BINARY), status, COUNT(*) FROM task_queue FORCE INDEX (by_status) GROUP BY status, queue`,
			func(c *Count) []any { return []any{&c.Queue, &c.Status, &c.Jobs} })
		if err != nil {
			return err
		}
		for i := range counts {
			counts[i].Queue = trimName(counts[i].Queue)
		}
		settings, err = queueSettings(ctx, tx)
		return err
	})
	return counts, settings, err
}
