package store

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/quern-queue/quern"
)

// inlineParams is the size up to which params come with the rows that a claim looks at. Larger ones are read only
// for the jobs that it takes.
const inlineParams = 8 << 10

// Claim identifies one holding of one job. Every write for a job checks that its claim is still the row's.
type Claim struct {
	ID     int64
	Worker WorkerID
	Number uint32 // the column claims, which every claim raises
}

// Position is a place in the order in which the jobs of one status and queue are taken. The zero value is the head.
type Position struct {
	Key int64 // the column sort_key: for a pending job, its priority
	ID  int64
}

// Before reports whether p comes first.
func (p Position) Before(other Position) bool { return p.Compare(other) < 0 }

// Compare orders two positions.
func (p Position) Compare(other Position) int {
	return cmp.Or(cmp.Compare(p.Key, other.Key), cmp.Compare(p.ID, other.ID))
}

// onward matches the rows at p or after it. Starting there skips the index entries of jobs already taken, which
// linger for as long as any old snapshot keeps InnoDB from purging them.
func (p Position) onward() fragment {
	return bind("(sort_key > ? OR sort_key = ? AND id >= ?)", p.Key, p.Key, p.ID)
}

// Filter says which of a queue's jobs a process can run.
type Filter struct {
	Kinds      []string // none means any
	MaxRescues int      // 0 for no limit
}

func (f Filter) matches() fragment {
	var where conditions
	where.add(len(f.Kinds) > 0, "kind IN (?)", list(f.Kinds))
	where.add(f.MaxRescues > 0, "rescues <= ?", f.MaxRescues)
	return where.all()
}

// Claimed is a job as its row describes it: Attempts counts those spent, and zero limits are left zero.
type Claimed struct {
	quern.Job
	Claim       Claim
	OnFailure   string
	ParamsBytes int
	// Damage is set if the row's params cannot be read back, which takes an edit by hand.
	Damage error
}

// ClaimRequest describes one claim.
type ClaimRequest struct {
	Worker WorkerID
	Queue  string
	Filter Filter
	From   Position
	Limit  int
	// JobID, unless it is 0, takes the place of Queue, From and Limit: the claim is for that job, even if it is
	// delayed, buried or failed, as long as it need not pass a gate or wait for a parent first.
	JobID int64
	// Limited says that the queue has limits, to which the claim must keep.
	Limited bool
	// Accept is shown each job in order, before large params are read. The claim ends before the first it refuses.
	Accept func(rescues, paramsBytes int) bool
}

// ErrNotAccepted is the error of a claim for one job that Accept refuses. The job is left as it was.
var ErrNotAccepted = errors.New("the job was not accepted")

// Batch is the outcome of a claim.
type Batch struct {
	Jobs []Claimed
	Next Position // where the next claim should start
	More bool     // the queue may hold more ready jobs
}

// claimRow is a row as the claim's SELECT returns it. Numbers are int64, which database/sql need not convert.
type claimRow struct {
	id, priority, attempts, maxAttempts, timeout, claims, rescues, paramsBytes, batchID, dueAt, now int64

	kind            string
	onFailure, meta []byte
	params          []byte
	isBase64        bool
}

// due agrees with sort_key even on an invalid date, or such a job would go back and forth for ever.
func (r *claimRow) due() bool { return r.dueAt <= r.now }

// Claim marks pending jobs as held by the worker and returns them, best priority first.
// It never waits for a row that another session has locked.
//
// After an error the jobs may be claimed all the same. Strays finds those.
func (s *Store) Claim(ctx context.Context, request ClaimRequest) (Batch, error) {
	batch := Batch{Next: request.From}
	err := s.transact(ctx, func(tx Session) error {
		if request.JobID != 0 {
			if err := bringForward(ctx, tx, &request); err != nil || request.Limit == 0 {
				return err
			}
		}
		var meter meter
		if request.Limited {
			var err error
			if meter, request.Limit, err = queueRoom(ctx, tx, request.Queue, request.Limit); err != nil || request.Limit == 0 {
				return err
			}
		}
		rows, err := lockPending(ctx, tx, request)
		if err != nil {
			return err
		}
		batch.More = len(rows) == request.Limit
		var taken, early []int64
		for i := range rows {
			row := &rows[i]
			position := Position{row.priority, row.id}
			if row.due() && !request.Accept(int(row.rescues), int(row.paramsBytes)) {
				if request.JobID != 0 {
					return ErrNotAccepted
				}
				batch.Next, batch.More, rows = position, true, rows[:i]
				break
			}
			batch.Next = Position{position.Key, position.ID + 1}
			if row.due() {
				taken = append(taken, row.id)
			} else {
				early = append(early, row.id)
			}
		}
		if err := readLargeParams(ctx, tx, rows); err != nil {
			return err
		}
		batch.Jobs = make([]Claimed, 0, len(taken))
		for i := range rows {
			if rows[i].due() {
				batch.Jobs = append(batch.Jobs, rows[i].claimed(request))
			}
		}
		if err := setStatus(ctx, tx, early, quern.Delayed); err != nil {
			return err
		}
		if err := chargeQueue(ctx, tx, request.Queue, meter, len(taken)); err != nil {
			return err
		}
		return updateJobs(ctx, tx, taken, bind(
			`status = 'processing', worker_id = ?, claims = (claims + 1) & 4294967295, updated_at = UTC_TIMESTAMP(6)`, request.Worker))
	})
	if err != nil {
		return Batch{}, err
	}
	return batch, nil
}

// bringForward makes the request's one job pending, and points the request at it. Its Limit is 0 if that cannot be.
func bringForward(ctx context.Context, tx Session, request *ClaimRequest) error {
	found, err := query(ctx, tx, bind(`
		SELECT queue, priority, id FROM task_queue
		WHERE id = ? AND (status = 'pending' OR status IN ('delayed', 'buried', 'failed') AND gate IS NULL AND NOT waits)
		FOR UPDATE SKIP LOCKED`,
		request.JobID), func(*struct{}) []any { return []any{&request.Queue, &request.From.Key, &request.From.ID} })
	if request.Limit = len(found); err != nil || len(found) == 0 {
		return err
	}
	return operate(ctx, tx, []int64{request.JobID}, true, `status = 'pending', available_at = LEAST(available_at, UTC_TIMESTAMP(6))`)
}

func lockPending(ctx context.Context, tx Session, request ClaimRequest) ([]claimRow, error) {
	return appendRows(ctx, make([]claimRow, 0, request.Limit), tx, bind(`
		SELECT id, kind, priority, attempts, max_attempts, timeout_seconds, on_failure, meta, claims, rescues,
		       IFNULL(LENGTH(params), 0), IF(LENGTH(params) <= ?, params, NULL), params_base64 <> 0,
		       IFNULL(batch_id, 0), IFNULL(?, 0), ?
		FROM task_queue FORCE INDEX (by_status)
		WHERE status = 'pending' AND queue = ? AND ? AND ?
		ORDER BY sort_key, id
		LIMIT ?
		FOR UPDATE SKIP LOCKED`,
		inlineParams, microsOf("available_at"), microsNow, request.Queue, request.From.onward(), request.Filter.matches(), request.Limit),
		func(r *claimRow) []any {
			return []any{
				&r.id, &r.kind, &r.priority, &r.attempts, &r.maxAttempts, &r.timeout, &r.onFailure, &r.meta, &r.claims,
				&r.rescues, &r.paramsBytes, &r.params, &r.isBase64, &r.batchID, &r.dueAt, &r.now,
			}
		})
}

func readLargeParams(ctx context.Context, tx Session, rows []claimRow) error {
	var ids []int64
	large := map[int64]*claimRow{}
	for i := range rows {
		if row := &rows[i]; row.due() && row.paramsBytes > inlineParams {
			ids, large[row.id] = append(ids, row.id), row
		}
	}
	if len(ids) == 0 {
		return nil
	}
	found, err := query(ctx, tx, bind(`SELECT id, params FROM task_queue FORCE INDEX (PRIMARY) WHERE ?`, idIn(ids)),
		func(r *claimRow) []any { return []any{&r.id, &r.params} })
	for i := range found {
		large[found[i].id].params = found[i].params
	}
	return err
}

// setStatus changes the status of rows that tx has locked. status may be an expression.
func setStatus[S quern.Status | fragment](ctx context.Context, tx Session, ids []int64, status S) error {
	return updateJobs(ctx, tx, ids, bind(`status = ?, updated_at = UTC_TIMESTAMP(6)`, status))
}

func (r *claimRow) claimed(request ClaimRequest) Claimed {
	job := Claimed{
		Job: quern.Job{
			ID: r.id, Kind: trimName(r.kind), Queue: request.Queue, Params: r.params, Priority: uint32(r.priority),
			Attempts: int(r.attempts), MaxAttempts: int(r.maxAttempts), Timeout: time.Duration(r.timeout) * time.Second,
			AvailableAt: time.UnixMicro(r.dueAt).UTC(), BatchID: r.batchID, Rescues: int(r.rescues),
		},
		Claim:     Claim{r.id, request.Worker, uint32(r.claims + 1)},
		OnFailure: trimName(string(r.onFailure)), ParamsBytes: int(r.paramsBytes),
	}
	job.Params, job.Damage = decodeParams(r.params, r.isBase64)
	job.Meta = decodeMeta(r.meta)
	return job
}

// trimName drops trailing spaces, which plain SQL can store and the server ignores when it compares names.
func trimName(name string) string { return strings.TrimRight(name, " ") }
