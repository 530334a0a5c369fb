package ledger

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"time"
)

// Report is what Check found.
type Report struct {
	Violations []string

	Acknowledged, RolledBack     int
	Unknown, Landed              int // enqueues that returned an error, and those of them that were committed all the same
	Effects, Ticks               int
	Ordered, Children, FollowUps int // pairs of jobs that had to run one after the other
	UniqueKeys                   int
	Full                         int // sightings of a limit with all its places taken
	Rescued                      int // jobs, at least: the count is cleared by a failed attempt
	Repeated                     int // runs beyond what the jobs' attempts account for
}

// job is all that is known of one token.
type job struct {
	acknowledged, rolledBack bool
	id                       int64
	notBefore, firstRun      time.Time
	runs, effects            int
	rows                     []row
}

type row struct {
	id                             int64
	kind, status                   string
	attempts, maxAttempts, rescues int
	params                         Params
	orderKey                       string
	updatedMicros                  int64
}

// Check compares the ledgers in dir with the database of a run that has come to rest. span is how long the
// schedulers ran. It uses no code of Quern's.
func Check(ctx context.Context, dir string, db *sql.DB, span time.Duration) (*Report, error) {
	jobs, err := gather(ctx, dir, db)
	if err != nil {
		return nil, err
	}
	r := new(Report)
	delete(jobs, 0) // the ticks' jobs, and those with unique keys
	for token, j := range jobs {
		if fault := r.judge(j); fault != "" {
			r.Violations = append(r.Violations, fmt.Sprintf("job %d %s: %+v", token, fault, *j))
		}
	}
	return r, errors.Join(r.checkTicks(ctx, db, span), r.checkFlow(ctx, dir, db, jobs))
}

func gather(ctx context.Context, dir string, db *sql.DB) (map[int64]*job, error) {
	jobs := map[int64]*job{}
	of := func(token int64) *job {
		if jobs[token] == nil {
			jobs[token] = new(job)
		}
		return jobs[token]
	}
	entries, err := Read(dir)
	if err != nil {
		return nil, err
	}
	for _, e := range entries {
		switch j := of(e.Token); e.Event {
		case Asked:
			j.notBefore = e.At
		case Acknowledged:
			j.acknowledged, j.id = true, e.ID
		case RolledBack:
			j.rolledBack = true
		case Ran:
			if j.runs++; j.runs == 1 || e.At.Before(j.firstRun) {
				j.firstRun = e.At
			}
		}
	}
	var r row
	var params []byte
	err = scan(ctx, db, `
		SELECT id, kind, status, attempts, max_attempts, rescues, IFNULL(params, '{}'), IFNULL(order_key, ''),
		       TIMESTAMPDIFF(MICROSECOND, '1970-01-01', updated_at)
		FROM task_queue`,
		[]any{&r.id, &r.kind, &r.status, &r.attempts, &r.maxAttempts, &r.rescues, &params, &r.orderKey, &r.updatedMicros}, func() error {
			r.params = Params{}
			err := json.Unmarshal(params, &r.params)
			of(r.params.Token).rows = append(of(r.params.Token).rows, r)
			return err
		})
	if err != nil {
		return nil, err
	}
	var token int64
	return jobs, scan(ctx, db, `SELECT token FROM effects`, []any{&token}, func() error {
		of(token).effects++
		return nil
	})
}

// judge counts a job, and returns what is wrong with it.
func (r *Report) judge(j *job) string {
	r.Effects += j.effects
	switch {
	case j.acknowledged:
		r.Acknowledged++
	case j.rolledBack:
		r.RolledBack++
	default:
		r.Unknown++
		r.Landed += len(j.rows)
	}
	switch {
	case j.notBefore.IsZero():
		return "was never enqueued"
	case j.rolledBack && len(j.rows) > 0:
		return "outlived its rollback"
	case j.acknowledged && len(j.rows) == 0:
		return "was lost"
	case len(j.rows) == 0 && j.runs+j.effects > 0:
		return "ran without being committed"
	case len(j.rows) == 0:
		return ""
	case len(j.rows) > 1:
		return "was enqueued twice"
	}
	row := j.rows[0]
	status, attempts, effects := "completed", row.params.Fail+1, 0
	if attempts > row.maxAttempts {
		status, attempts = "failed", row.maxAttempts
	} else if row.kind == "tx" {
		effects = 1
	}
	r.Rescued += min(row.rescues, 1)
	r.Repeated += j.runs - attempts
	switch {
	case j.effects != effects:
		return fmt.Sprintf("had its effect %d times", j.effects)
	case j.id != 0 && j.id != row.id:
		return "was acknowledged with another id"
	case row.status != status:
		return "ended " + row.status
	case row.attempts != attempts:
		return "spent the wrong number of attempts"
	case j.runs < attempts:
		return "did not run"
	case j.firstRun.Before(j.notBefore):
		return "ran early"
	}
	return ""
}

// checkTicks expects one schedule that ticks every second and makes up for every tick that it misses.
func (r *Report) checkTicks(ctx context.Context, db *sql.DB, span time.Duration) error {
	var second, previous int64
	var jobs, completed, early int
	err := scan(ctx, db, `
		SELECT IFNULL(TO_SECONDS(scheduled_at), 0) AS tick, COUNT(*), SUM(job.status = 'completed'), IFNULL(SUM(job.created_at < scheduled_at), 0)
		FROM task_queue AS job LEFT JOIN task_batches AS batch ON batch.id = job.batch_id
		WHERE job.batch_id IS NOT NULL AND NOT batch.name <=> 'load' GROUP BY tick ORDER BY tick`,
		[]any{&second, &jobs, &completed, &early}, func() error {
			if jobs != 1 || completed != 1 || early > 0 || r.Ticks > 0 && second != previous+1 {
				r.Violations = append(r.Violations, fmt.Sprintf(
					"tick %d, after %d, has %d jobs, %d completed and %d early", second, previous, jobs, completed, early))
			}
			r.Ticks, previous = r.Ticks+1, second
			return nil
		})
	const slack = 15 // seconds at the start and the end, in which a fault may have kept every scheduler out
	if r.Ticks < max(1, int(span.Seconds())-slack) {
		r.Violations = append(r.Violations, fmt.Sprintf("there were only %d ticks in %s", r.Ticks, span))
	}
	return err
}

func scan(ctx context.Context, db *sql.DB, query string, targets []any, each func() error) error {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(targets...); err != nil {
			return err
		}
		if err := each(); err != nil {
			return err
		}
	}
	return rows.Err()
}
