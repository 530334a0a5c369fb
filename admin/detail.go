package admin

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/lists"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/timetext"
	"github.com/quern-queue/quern/internal/trouble"
)

// maxRelated is the most errors, and the most links of each sort, that a JobDetail has.
const maxRelated = 100

// JobDetail is all that is known of one job.
type JobDetail struct {
	Job
	OnFailure   string            `json:"on_failure,omitempty"`
	Meta        map[string]string `json:"meta,omitempty"`
	UniqueKey   string            `json:"unique_key,omitempty"`
	UniqueUntil time.Time         `json:"unique_until,omitzero"`
	OrderKey    string            `json:"order_key,omitempty"`
	LimitKey    string            `json:"limit_key,omitempty"`
	Concurrency int               `json:"key_concurrency,omitempty"`
	Rate        string            `json:"key_rate,omitempty"`
	Rescues     int               `json:"rescues"`

	// Worker holds the job, if it is processing and that worker still has a lease.
	Worker *Worker `json:"worker,omitempty"`
	// SecondsLeft is the time until a processing job times out, or a delayed one is due.
	SecondsLeft *float64 `json:"seconds_left,omitempty"`
	// WaitsFor says in words why a job that is not finished is not running, if there is more to it than its turn.
	WaitsFor string `json:"waits_for,omitempty"`

	Errors     []AttemptError  `json:"errors"` // the last 100, oldest first
	Progress   *quern.Progress `json:"progress,omitempty"`
	Checkpoint json.RawMessage `json:"checkpoint,omitempty"`
	Result     json.RawMessage `json:"result,omitempty"`

	// Parents is what it was enqueued after, Children what was enqueued after it, and Holders the other jobs that have
	// its order key or limit key now. Each has at most 100.
	Parents  []Link `json:"parents,omitempty"`
	Children []Link `json:"children,omitempty"`
	Holders  []Link `json:"holders,omitempty"`
}

// AttemptError is what went wrong in one attempt.
type AttemptError struct {
	Attempt  int       `json:"attempt"` // 0 if it spent none
	Worker   string    `json:"worker"`
	Error    string    `json:"error"`
	FailedAt time.Time `json:"failed_at"`
}

// Link is a job or a batch that has to do with another.
type Link struct {
	ID      int64  `json:"id"`
	IsBatch bool   `json:"is_batch,omitempty"`
	Met     bool   `json:"met"`    // the waiting is over
	Name    string `json:"name"`   // a job's kind, or a batch's name
	Status  string `json:"status"` // "" if it is gone
}

func (l Link) String() string {
	what := "job"
	if l.IsBatch {
		what = "batch"
	}
	if l.Status == "" {
		return fmt.Sprintf("%s %d (gone)", what, l.ID)
	}
	return fmt.Sprintf("%s %d (%s, %s)", what, l.ID, l.Name, l.Status)
}

func links(rows []store.Link, err error) ([]Link, error) {
	return lists.Map(rows, func(l store.Link) Link { return Link(l) }), err
}

// validJSON keeps what was edited by hand from making the whole job unprintable.
func validJSON(stored json.RawMessage) json.RawMessage {
	if stored == nil {
		return nil
	}
	encoded, _ := Params(stored).MarshalJSON() // a string always encodes
	return encoded
}

// Job returns one job, with its whole params.
func (a *Admin) Job(ctx context.Context, id int64) (JobDetail, error) {
	rows, err := a.store.Jobs(ctx, []int64{id}, 0)
	if err != nil {
		return JobDetail{}, err
	} else if len(rows) == 0 {
		return JobDetail{}, noSuchJob(id)
	}
	row := &rows[0]
	d := JobDetail{
		Job: jobOf(*row), OnFailure: row.OnFailure, Meta: row.Meta, UniqueKey: row.UniqueKey, UniqueUntil: row.UniqueUntil,
		OrderKey: row.OrderKey, LimitKey: row.LimitKey, Concurrency: row.Concurrency, Rescues: row.Rescues,
	}
	if row.Every > 0 {
		d.Rate = timetext.FormatRate(row.Every)
	}
	errs, err := a.store.Errors(ctx, id, maxRelated)
	if err != nil {
		return d, err
	}
	slices.Reverse(errs)
	d.Errors = lists.Map(errs, func(e store.ErrorRow) AttemptError { return AttemptError(e) })
	notes, err := a.store.Notes(ctx, id)
	if err != nil {
		return d, err
	}
	d.Progress, d.Checkpoint, d.Result = notes.Progress, validJSON(notes.Checkpoint), validJSON(notes.Result)
	if d.Parents, err = links(a.store.Awaited(ctx, id, maxRelated)); err != nil {
		return d, err
	}
	if d.Children, err = links(a.store.Awaiting(ctx, id, false, maxRelated)); err != nil {
		return d, err
	}
	if d.Holders, err = links(a.store.Holders(ctx, row, maxRelated)); err != nil {
		return d, err
	}
	if row.Status.Finished() {
		return d, nil
	}
	workers, err := a.store.Workers(ctx)
	if err != nil {
		return d, err
	}
	settings, err := a.store.QueueSettings(ctx)
	d.explain(row, notes.TouchedAt, workers, settings[row.Queue])
	return d, err
}

func noSuchJob(id int64) error {
	return notFoundf("there is no job %d: it was never enqueued, or has been deleted or pruned", id)
}

// explain says who has an unfinished job, or what it waits for.
func (d *JobDetail) explain(row *store.JobRow, touchedAt time.Time, workers []store.WorkerRow, queue store.QueueSettings) {
	switch row.Status {
	case quern.Processing:
		i := slices.IndexFunc(workers, func(w store.WorkerRow) bool { return w.ID == row.Worker })
		if i < 0 {
			d.WaitsFor = "a rescue, since no worker with a lease holds it"
			return
		}
		d.Worker = new(workerOf(workers[i]))
		if timeout := cmp.Or(row.Timeout, workers[i].Timeout(row.Kind)); timeout > 0 {
			d.SecondsLeft = new(max(timeout-row.Running(touchedAt), 0).Seconds())
		}
	case quern.Blocked:
		d.WaitsFor = d.blockage(row.Waits)
	default:
		if row.Status == quern.Delayed {
			d.SecondsLeft = new(max(row.AvailableAt.Sub(row.Now), 0).Seconds())
		}
		switch {
		case queue.Paused:
			d.WaitsFor = "its queue, which is paused"
		case !slices.ContainsFunc(workers, func(w store.WorkerRow) bool { return !w.Silent && !w.Restart && w.Takes(row.Queue, row.Kind) }):
			d.WaitsFor = "a worker that serves its queue and has a handler for its kind; none is live"
		case row.Status == quern.Pending && queue.Limits != quern.Limits{}:
			d.WaitsFor = "its turn under its queue's limits"
		}
	}
}

func (d *JobDetail) blockage(waits bool) string {
	some := func(all []Link) string {
		words := lists.Map(all[:min(len(all), 3)], Link.String)
		if len(all) > len(words) {
			words = append(words, "more")
		}
		return wordList(words, "and")
	}
	unmet := slices.DeleteFunc(slices.Clone(d.Parents), func(l Link) bool { return l.Met })
	switch {
	case waits && len(unmet) > 0:
		return some(unmet)
	case d.OrderKey != "" && len(d.Holders) > 0:
		return fmt.Sprintf("the order key %q, held by %s", d.OrderKey, some(d.Holders))
	case d.LimitKey != "" && len(d.Holders) >= max(d.Concurrency, 1) && (d.Concurrency > 0 || d.Rate == ""):
		return fmt.Sprintf("a place under the limit key %q, held by %s", d.LimitKey, some(d.Holders))
	case d.LimitKey != "":
		return fmt.Sprintf("its turn under the limit key %q", d.LimitKey)
	case d.OrderKey != "" || waits:
		return "any live worker to let it through"
	}
	return "someone to set it to pending in SQL, since an edit has left it blocked with no key and no parent"
}

// Wait returns a job once it has completed, failed, or been buried or cancelled. Which of those, its Status says.
// It outlasts an outage of the database, and ends with ctx.
func (a *Admin) Wait(ctx context.Context, id int64) (job JobDetail, err error) {
	err = poll(ctx, func() (bool, error) {
		status, err := a.store.Status(ctx, id)
		if err != nil || status != "" && !status.Finished() {
			return false, err
		}
		job, err = a.Job(ctx, id)
		return job.Status.Finished(), err
	})
	return job, err
}

// poll calls done, less often the longer it takes, until it returns true or an error that waiting cannot mend.
func poll(ctx context.Context, done func() (bool, error)) error {
	for start := time.Now(); ; {
		lookStart := time.Now()
		switch finished, err := done(); {
		case err == nil && finished:
			return nil
		case store.IsMistake(err), errors.Is(err, ErrNotFound):
			return err
		}
		if !trouble.Sleep(ctx, min(time.Since(start)/8+2*time.Millisecond, 200*time.Millisecond)+min(4*time.Since(lookStart), 500*time.Millisecond)) {
			return context.Cause(ctx)
		}
	}
}
