package store

import (
	"context"
	"encoding/json"
	"time"

	"github.com/quern-queue/quern"
)

// Notes are what a handler has to say about its job. Those that are nil are left as they were.
type Notes struct {
	Progress   *quern.Progress
	Checkpoint json.RawMessage
	Result     json.RawMessage
	Touched    bool           // the attempt's timeout has started again
	Events     ProtocolEvents // to be added
}

// ProtocolEvents counts what has happened to a job in the hands of beanstalkd clients.
type ProtocolEvents struct{ Timeouts, Releases, Buries, Kicks uint32 }

// KeptNotes is a row of task_progress.
type KeptNotes struct {
	Notes
	TouchedAt time.Time
}

// keepNotes writes the notes of results whose rows tx has locked.
func keepNotes(ctx context.Context, tx Session, results []Result) error {
	var rows []fragment
	for i := range results {
		r, progress := &results[i], fragment("NULL, NULL")
		if r.Progress != nil {
			progress = bind("?, ?", r.Progress.Done, r.Progress.Total)
		} else if r.Checkpoint == nil && r.Result == nil && !r.Touched && r.Events == (ProtocolEvents{}) {
			continue
		}
		rows = append(rows, bind("(?, ?, IF(?, UTC_TIMESTAMP(6), NULL), ?, ?, ?, ?, ?, ?)",
			r.ID, progress, r.Touched, orNull(string(r.Checkpoint)), orNull(string(r.Result)),
			r.Events.Timeouts, r.Events.Releases, r.Events.Buries, r.Events.Kicks))
	}
	return execRows(ctx, tx, `
		INSERT INTO task_progress (job_id, done, total, touched_at, checkpoint, result, timeouts, releases, buries, kicks) VALUES ?
		ON DUPLICATE KEY UPDATE
		    done = IFNULL(VALUES(done), done), total = IFNULL(VALUES(total), total), touched_at = IFNULL(VALUES(touched_at), touched_at),
		    checkpoint = IFNULL(VALUES(checkpoint), checkpoint), result = IFNULL(VALUES(result), result),
		    timeouts = (timeouts + VALUES(timeouts)) & 4294967295, releases = (releases + VALUES(releases)) & 4294967295,
		    buries = (buries + VALUES(buries)) & 4294967295, kicks = (kicks + VALUES(kicks)) & 4294967295`,
		rows)
}

// Notes returns what a job's handler has stored.
func (s *Store) Notes(ctx context.Context, jobID int64) (KeptNotes, error) {
	var progress quern.Progress
	var reported bool
	rows, err := readRows(ctx, s, bind(`
		SELECT done IS NOT NULL, IFNULL(done, 0), IFNULL(total, 0), ?, CAST(checkpoint AS BINARY), CAST(result AS BINARY),
		       timeouts, releases, buries, kicks
		FROM task_progress WHERE job_id = ?`, microsOf("touched_at"), jobID),
		func(n *KeptNotes) []any {
			return []any{
				&reported, &progress.Done, &progress.Total, (*instant)(&n.TouchedAt), (*[]byte)(&n.Checkpoint), (*[]byte)(&n.Result),
				&n.Events.Timeouts, &n.Events.Releases, &n.Events.Buries, &n.Events.Kicks,
			}
		})
	if err != nil || len(rows) == 0 {
		return KeptNotes{}, err
	}
	if reported {
		rows[0].Progress = &progress
	}
	return rows[0], nil
}

// MaxParentResults is how many bytes of results Parents reads.
const MaxParentResults = 64 << 20

// Parents returns the jobs that one was enqueued after, in order of id, unless their results are too large.
// One that is gone has no kind.
func (s *Store) Parents(ctx context.Context, jobID int64) (_ []quern.Parent, tooLarge bool, _ error) {
	err := queryRow(ctx, s.db, bind(`
		SELECT IFNULL(SUM(LENGTH(result)), 0) > ?
		FROM task_edges AS edge FORCE INDEX (PRIMARY) STRAIGHT_JOIN task_progress AS progress ON progress.job_id = edge.parent_id
		WHERE edge.job_id = ? AND edge.event = 'completed'`,
		MaxParentResults, jobID), &tooLarge)
	if err != nil || tooLarge {
		return nil, tooLarge, err
	}
	parents, err := readRows(ctx, s, bind(`
		SELECT edge.parent_id, ?, CAST(progress.result AS BINARY)
		FROM task_edges AS edge FORCE INDEX (PRIMARY)
		LEFT JOIN task_queue AS parent ON parent.id = edge.parent_id
		LEFT JOIN task_progress AS progress ON progress.job_id = edge.parent_id
		WHERE edge.job_id = ? AND edge.event = 'completed'
		ORDER BY edge.parent_id`,
		text("parent.kind"), jobID),
		func(p *quern.Parent) []any { return []any{&p.ID, &p.Kind, (*[]byte)(&p.Result)} })
	return parents, false, err
}
