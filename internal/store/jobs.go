package store

import (
	"context"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/lists"
)

// JobRow is a row of task_queue. A NULL is the zero value.
type JobRow struct {
	quern.Job
	Status               quern.Status
	LastError, OnFailure string
	CreatedAt, UpdatedAt time.Time
	Duration, Delay      time.Duration
	Worker               WorkerID
	Claims               int

	UniqueKey, OrderKey, LimitKey string
	UniqueUntil                   time.Time
	quern.Limits
	Waits bool
	gate  int64

	Now time.Time // the server's clock when the row was read
}

// Running returns how much of its timeout a processing job has used. touchedAt is from its notes.
func (r *JobRow) Running(touchedAt time.Time) time.Duration {
	return min(r.Now.Sub(r.UpdatedAt), r.Now.Sub(touchedAt))
}

// Jobs returns those of the jobs that exist, in order of id. If preview is positive, their params and errors are cut
// to so many characters, or for binary params bytes.
func (s *Store) Jobs(ctx context.Context, ids []int64, preview int) ([]JobRow, error) {
	type row struct {
		JobRow
		params, meta []byte
		isBase64     bool
	}
	long := func(column fragment) fragment {
		if preview > 0 {
			return bind("LEFT(?, ?)", column, preview/4*4) // which leaves whole groups of base64
		}
		return column
	}
	rows, err := readRows(ctx, s, bind(`
		SELECT id, ?, ?, status, priority, attempts, max_attempts, timeout_seconds * 1000000000, duration_ms * 1000000, delay_seconds * 1000000000,
		       CAST(? AS BINARY), params_base64 <> 0, CAST(meta AS BINARY), ?, ?, ?, ?, ?, ?, worker_id, claims, rescues,
		       IFNULL(batch_id, 0), ?, ?, ?, ?, ?, waits <> 0, IFNULL(gate, 0)
		FROM task_queue FORCE INDEX (PRIMARY)
		WHERE ?
		ORDER BY id`,
		text("queue"), text("kind"), long("params"), text(long("last_error")), text("on_failure"),
		microsOf("available_at"), microsOf("created_at"), microsOf("updated_at"), microsNow,
		text("unique_key"), microsOf("unique_until"), text("order_key"), text("limit_key"), limitColumns, idIn(ids)),
		func(r *row) []any {
			return []any{
				&r.ID, &r.Queue, &r.Kind, &r.Status, &r.Priority, &r.Attempts, &r.MaxAttempts, &r.Timeout, &r.Duration, &r.Delay,
				&r.params, &r.isBase64, &r.meta, &r.LastError, &r.OnFailure,
				(*instant)(&r.AvailableAt), (*instant)(&r.CreatedAt), (*instant)(&r.UpdatedAt), (*instant)(&r.Now), &r.Worker, &r.Claims, &r.Rescues,
				&r.BatchID, &r.UniqueKey, (*instant)(&r.UniqueUntil), &r.OrderKey, &r.LimitKey, &r.Concurrency, &r.Every, &r.Waits, &r.gate,
			}
		})
	return lists.Map(rows, func(r row) JobRow {
		r.Params, _ = decodeParams(r.params, r.isBase64) // what is damaged is shown as it is stored
		r.Queue, r.Kind, r.Meta = trimName(r.Queue), trimName(r.Kind), decodeMeta(r.meta)
		return r.JobRow
	}), err
}

// Status returns a job's status, or "" if there is no such job.
func (s *Store) Status(ctx context.Context, id int64) (quern.Status, error) {
	found, err := readRows(ctx, s, bind(`SELECT status FROM task_queue WHERE id = ?`, id), only[quern.Status])
	if len(found) == 0 {
		return "", err
	}
	return found[0], err
}

// ErrorRow is a row of task_errors.
type ErrorRow struct {
	Attempt       int
	Worker, Error string
	FailedAt      time.Time
}

// Errors returns a job's last errors, the newest first.
func (s *Store) Errors(ctx context.Context, jobID int64, limit int) ([]ErrorRow, error) {
	return readRows(ctx, s, bind(`SELECT attempt, ?, ?, ? FROM task_errors WHERE job_id = ? ORDER BY claim DESC LIMIT ?`,
		text("worker"), text("error"), microsOf("failed_at"), jobID, limit),
		func(e *ErrorRow) []any { return []any{&e.Attempt, &e.Worker, &e.Error, (*instant)(&e.FailedAt)} })
}

// Link is a job or a batch that has to do with another job. One that is gone has no name and no status.
type Link struct {
	ID           int64
	IsBatch, Met bool
	Name, Status string // the name is a job's kind
}

func linkColumns(l *Link) []any { return []any{&l.ID, &l.IsBatch, &l.Met, &l.Name, &l.Status} }

// Awaited returns what a job waits for, and then what it has waited for.
func (s *Store) Awaited(ctx context.Context, jobID int64, limit int) ([]Link, error) {
	return readRows(ctx, s, bind(`
		SELECT edge.parent_id, edge.event NOT IN ('completed', 'stopped'), edge.met <> 0, ?, ?
		FROM task_edges AS edge FORCE INDEX (by_job)
		LEFT JOIN task_queue AS parent ON parent.id = edge.parent_id AND edge.event IN ('completed', 'stopped')
		LEFT JOIN task_batches AS batch ON batch.id = edge.parent_id AND edge.event NOT IN ('completed', 'stopped')
		WHERE edge.job_id = ?
		ORDER BY edge.met
		LIMIT ?`,
		text("IFNULL(parent.kind, batch.name)"), text("IFNULL(parent.status, batch.status)"), jobID, limit), linkColumns)
}

// Awaiting returns the jobs that wait, or have waited, for a job or a batch.
func (s *Store) Awaiting(ctx context.Context, parentID int64, isBatch bool, limit int) ([]Link, error) {
	return readRows(ctx, s, bind(`
		SELECT job.id, FALSE, edge.met <> 0, ?, job.status
		FROM task_edges AS edge FORCE INDEX (by_parent) STRAIGHT_JOIN task_queue AS job ON job.id = edge.job_id
		WHERE edge.parent_id = ? AND (edge.event NOT IN ('completed', 'stopped')) = ?
		LIMIT ?`,
		text("job.kind"), parentID, isBatch, limit), linkColumns)
}

// Holders returns the other jobs that hold a job's order key or limit key.
func (s *Store) Holders(ctx context.Context, job *JobRow, limit int) ([]Link, error) {
	return readRows(ctx, s, bind(`
		SELECT job.id, FALSE, FALSE, ?, job.status
		FROM task_holders AS holder FORCE INDEX (PRIMARY) STRAIGHT_JOIN task_queue AS job ON job.id = holder.job_id
		WHERE holder.gate = ? AND job.id <> ?
		LIMIT ?`,
		text("job.kind"), job.gate, job.ID, limit), linkColumns)
}

// cause is what the errors of jobs that failed alike have in common: their first line, without ids and the like.
const cause fragment = `
	IFNULL(NULLIF(TRIM(REGEXP_REPLACE(
		REGEXP_REPLACE(SUBSTRING_INDEX(LEFT(last_error, 200), _utf8mb4 X'0A', 1), '[[:cntrl:]]', ' '), '[0-9]{4,}', '#')), _utf8mb4' '), '(no error)')`

// Failures is jobs of one kind that have the same cause.
type Failures struct {
	Kind, Cause string
	Jobs        int64
	LastAt      time.Time
}

// GroupFailures groups jobs by kind and cause, the largest group first.
func (s *Store) GroupFailures(ctx context.Context, ids []int64, limit int) ([]Failures, error) {
	return readRows(ctx, s, bind(`
		SELECT ? AS its_kind, ? AS its_cause, COUNT(*) AS jobs, ?
		FROM task_queue FORCE INDEX (PRIMARY) WHERE ?
		GROUP BY its_kind, its_cause ORDER BY jobs DESC, its_kind, its_cause LIMIT ?`,
		text("RTRIM(kind)"), text(cause), microsOf("MAX(updated_at)"), idIn(ids), limit),
		func(f *Failures) []any { return []any{&f.Kind, &f.Cause, &f.Jobs, (*instant)(&f.LastAt)} })
}
