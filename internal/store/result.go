package store

import (
	"cmp"
	"context"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/quern-queue/quern"
)

// MaxErrorBytes is the length to which stored errors are cut.
const MaxErrorBytes = 8 << 10

// Result is how a claim ends.
type Result struct {
	Claim
	// Status is the job's next: Completed, Failed, Buried, Pending or Delayed.
	// With Processing the claim goes on, and only the Notes count.
	Status quern.Status
	// Delay counts from now, for a Delayed job.
	Delay time.Duration
	// Priority replaces the job's, unless it is nil. With Events.Releases, Delay replaces its delay_seconds too.
	Priority *uint32
	// Attempt is the number of the attempt that was spent, or 0 if none was.
	Attempt int
	// Rescued counts the claim as one that ended in a crash.
	Rescued bool
	// Survived clears the count of rescues: the handler came to an end without taking its process along.
	Survived bool
	// Error, from ErrorText, replaces last_error and joins the job's history, unless it is empty.
	Error    string
	Duration time.Duration
	Notes
	// FollowUp is enqueued in the same commit.
	FollowUp *quern.Task
}

// ErrorText makes text fit to be stored: valid UTF-8 without NUL, of at most MaxErrorBytes.
func ErrorText(text string) string {
	const ellipsis = "…"
	cut := len(text) > MaxErrorBytes
	text = strings.ToValidUTF8(text[:min(len(text), MaxErrorBytes)], "\uFFFD")
	text = strings.ReplaceAll(text, "\x00", "\uFFFD")
	if !cut && len(text) <= MaxErrorBytes {
		return strings.Clone(text) // lets go of a huge original
	}
	end := min(len(text), MaxErrorBytes-len(ellipsis))
	for end < len(text) && !utf8.RuneStart(text[end]) {
		end--
	}
	return text[:end] + ellipsis
}

// Recorded is what became of the results given to Record.
type Recorded struct {
	Lost   map[Claim]bool // those that were ignored
	Locked map[Claim]bool // those that must be given again, because another session has their rows locked
	Woke   bool           // Admit may have something to do
}

// Record commits results, and ignores those whose claim no longer owns its job; so it is safe to repeat after an
// error. There must be at least one. by names this process in the history of errors.
func (s *Store) Record(ctx context.Context, results []Result, by string) (recorded Recorded, err error) {
	results = slices.Clone(results)
	err = s.transact(ctx, func(tx Session) (err error) {
		if results, recorded, err = lockOwned(ctx, tx, results); err != nil {
			return err
		}
		if err := keepNotes(ctx, tx, results); err != nil {
			return err
		}
		results = slices.DeleteFunc(results, func(r Result) bool { return r.Status == quern.Processing })
		if recorded.Woke = recorded.Woke && len(results) > 0; recorded.Woke {
			if err := wakeInFlow(ctx, tx, sortedIDs(results)); err != nil {
				return err
			}
		}
		var others []Result
		for i := range results {
			if results[i].Status != quern.Completed {
				others = append(others, results[i])
			}
		}
		completed := slices.DeleteFunc(results, func(r Result) bool { return r.Status != quern.Completed })
		if _, err := complete(ctx, tx, completed, "TRUE"); err != nil {
			return err
		}
		return settle(ctx, tx, others, by)
	})
	return recorded, err
}

// fence matches the rows that the results' claims still own. The results are in order of id.
func fence(results []Result) fragment {
	return bind("status = 'processing' AND worker_id = ? + 0 AND claims = ? + 0",
		perJob(results, func(r *Result) WorkerID { return r.Worker }),
		perJob(results, func(r *Result) uint32 { return r.Number }))
}

// lockOwned locks the rows of results without waiting, and keeps the results whose claims own the rows it got.
func lockOwned(ctx context.Context, tx Session, results []Result) (_ []Result, recorded Recorded, _ error) {
	// Nearly always that is all of them, and a count says so without the rows being sent.
	var count int
	ids := sortedIDs(results)
	err := queryRow(ctx, tx, bind(`
		SELECT COUNT(*), IFNULL(MAX(?), 0) FROM task_queue FORCE INDEX (PRIMARY) WHERE ? AND ? FOR UPDATE SKIP LOCKED`,
		inFlow, idIn(ids), fence(results)), &count, &recorded.Woke)
	if err != nil || count == len(results) {
		return results, recorded, err
	}
	claims := make([]Claim, len(results))
	for i := range results {
		claims[i] = results[i].Claim
	}
	owned, err := owning(ctx, tx, claims, "FOR UPDATE SKIP LOCKED")
	if err != nil {
		return nil, recorded, err
	}
	claims = slices.DeleteFunc(claims, func(c Claim) bool { return owned[c] })
	current, err := owning(ctx, tx, claims, "")
	recorded = Recorded{Lost: map[Claim]bool{}, Locked: map[Claim]bool{}, Woke: true}
	for _, claim := range claims {
		if current[claim] {
			recorded.Locked[claim] = true
		} else {
			recorded.Lost[claim] = true
		}
	}
	return slices.DeleteFunc(results, func(r Result) bool { return !owned[r.Claim] }), recorded, err
}

// Owning returns those of the claims that still own their jobs. It takes no locks.
func (s *Store) Owning(ctx context.Context, claims []Claim) (map[Claim]bool, error) {
	return owning(ctx, s.db, claims, "")
}

// owning returns the current claims on the jobs of claims.
func owning(ctx context.Context, on Session, claims []Claim, lock fragment) (map[Claim]bool, error) {
	current := make(map[Claim]bool, len(claims))
	if len(claims) == 0 {
		return current, nil
	}
	ids := make([]int64, len(claims))
	for i, claim := range claims {
		ids[i] = claim.ID
	}
	rows, err := query(ctx, on, bind(`
		SELECT id, worker_id, claims FROM task_queue FORCE INDEX (PRIMARY) WHERE ? AND status = 'processing' ?`,
		idIn(ids), lock), claimColumns)
	for _, claim := range rows {
		current[claim] = true
	}
	return current, err
}

func claimColumns(c *Claim) []any { return []any{&c.ID, (*int64)(&c.Worker), &c.Number} }

// sortedIDs puts results in order of id, as perJob needs them, and returns the ids.
func sortedIDs(results []Result) []int64 {
	slices.SortFunc(results, func(a, b Result) int { return cmp.Compare(a.ID, b.ID) })
	ids := make([]int64, len(results))
	for i := range results {
		ids[i] = results[i].ID
	}
	return ids
}

func durationMS(r *Result) int64 { return min(r.Duration.Milliseconds(), math.MaxUint32) }

// complete is the hot path: it writes no more than a completion must. It returns how many rows passed the fence.
func complete(ctx context.Context, tx Session, results []Result, condition fragment) (int64, error) {
	if len(results) == 0 {
		return 0, nil
	}
	ids := sortedIDs(results)
	return exec(ctx, tx, bind(`
		UPDATE task_queue FORCE INDEX (PRIMARY)
		SET status = 'completed', worker_id = 0, updated_at = UTC_TIMESTAMP(6),
		    attempts = LEAST(attempts + 1, 4294967295), duration_ms = ?
		WHERE ? AND ?`,
		perJob(results, durationMS), idIn(ids), condition))
}

// settle writes every outcome other than completion, to rows that tx has locked.
func settle(ctx context.Context, tx Session, results []Result, by string) error {
	if len(results) == 0 {
		return nil
	}
	ids := sortedIDs(results)
	status := perJob(results, func(r *Result) quern.Status { return r.Status })
	_, err := exec(ctx, tx, bind(`
		UPDATE task_queue FORCE INDEX (PRIMARY)
		SET status = IF(gate IS NULL, ?, ?), worker_id = 0, updated_at = UTC_TIMESTAMP(6), duration_ms = ?,
		    attempts = LEAST(attempts + ?, 4294967295),
		    rescues = LEAST((rescues + ?) * ?, 255),
		    available_at = IFNULL(UTC_TIMESTAMP(6) + INTERVAL ? MICROSECOND, available_at),
		    last_error = IFNULL(?, last_error),
		    priority = IFNULL(?, priority), delay_seconds = IFNULL(?, delay_seconds)
		WHERE ?`,
		status, bind("REPLACE(?, 'pending', 'blocked')", status), // each run passes the job's gate anew
		perJob(results, durationMS),
		perJob(results, func(r *Result) int { return min(r.Attempt, 1) }),
		perJob(results, func(r *Result) bool { return r.Rescued }),
		perJob(results, func(r *Result) bool { return !r.Survived }),
		perJob(results, func(r *Result) fragment {
			if r.Status != quern.Delayed {
				return null
			}
			return bind("?", r.Delay.Microseconds())
		}),
		perJob(results, func(r *Result) fragment { return orNull(r.Error) }),
		perJob(results, func(r *Result) fragment {
			if r.Priority == nil {
				return null
			}
			return bind("?", *r.Priority)
		}),
		perJob(results, func(r *Result) fragment {
			if r.Events.Releases == 0 {
				return null
			}
			return bind("?", seconds(r.Delay))
		}),
		idIn(ids)))
	if err != nil {
		return err
	}
	if err := keepErrors(ctx, tx, results, by); err != nil {
		return err
	}
	var followUps []quern.Task
	for _, result := range results {
		if result.FollowUp != nil {
			followUps = append(followUps, *result.FollowUp)
		}
	}
	_, err = (&Inserter{on: tx}).Insert(ctx, followUps)
	return err
}

func keepErrors(ctx context.Context, tx Session, results []Result, by string) error {
	var rows []fragment
	for _, r := range results {
		if r.Error != "" {
			rows = append(rows, bind("(?, ?, ?, ?, UTC_TIMESTAMP(6), ?)", r.ID, r.Number, min(int64(r.Attempt), math.MaxUint32), by, r.Error))
		}
	}
	// A row can exist already if someone truncated task_queue, which starts the ids again.
	return execRows(ctx, tx, `
		INSERT INTO task_errors (job_id, claim, attempt, worker, failed_at, error) VALUES ?
		ON DUPLICATE KEY UPDATE
		    attempt = VALUES(attempt), worker = VALUES(worker), failed_at = VALUES(failed_at), error = VALUES(error)`,
		rows)
}
