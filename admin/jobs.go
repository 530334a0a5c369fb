package admin

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"slices"
	"time"
	"unicode/utf8"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/lists"
	"github.com/quern-queue/quern/internal/store"
)

// Filter picks jobs. What is zero picks any.
type Filter struct {
	Statuses    []quern.Status
	Queue, Kind string
	BatchID     int64
	// Error is part of the last error, and Params of the params' first 50,000 characters, in any case.
	Error, Params string
	// Cause is that of a [FailureGroup].
	Cause string
	// Since and Until bound the time of the last change of status.
	Since, Until time.Time
}

func (f Filter) search() (store.Search, error) {
	var statuses []quern.Status
	for _, status := range f.Statuses {
		if !slices.Contains(quern.Statuses(), status) {
			return store.Search{}, refusedf("%q is no status: there are %s", status, wordList(quern.Statuses(), "and"))
		}
		if !slices.Contains(statuses, status) {
			statuses = append(statuses, status)
		}
	}
	for _, text := range []string{f.Queue, f.Kind, f.Error, f.Params, f.Cause} {
		if !utf8.ValidString(text) || len(text) > 1000 {
			return store.Search{}, refusedf("the filter %.40q is not UTF-8, or is over 1,000 bytes", text)
		}
	}
	f.Statuses = statuses
	return store.Search(f), nil
}

// Job is a row of task_queue.
type Job struct {
	ID       int64        `json:"id"`
	Queue    string       `json:"queue"`
	Kind     string       `json:"kind"`
	Status   quern.Status `json:"status"`
	Priority uint32       `json:"priority"`
	// Params are cut in a list, and so is LastError. In JSON they are given as they are if they are JSON, and otherwise
	// as a string, which for bytes that are not UTF-8 is "base64:" and their base64.
	Params         Params    `json:"params"`
	Attempts       int       `json:"attempts"`     // that have ended
	MaxAttempts    int       `json:"max_attempts"` // 0 is the handler's
	TimeoutSeconds int64     `json:"timeout_seconds"`
	LastError      string    `json:"last_error,omitempty"`
	AvailableAt    time.Time `json:"available_at"`
	CreatedAt      time.Time `json:"created_at"`
	UpdatedAt      time.Time `json:"updated_at"`
	DurationMS     int64     `json:"duration_ms"` // of the last attempt that ended
	BatchID        int64     `json:"batch_id,omitempty"`
}

// Params are a job's params.
type Params quern.Raw

// String returns the params as text.
func (p Params) String() string {
	if !utf8.Valid(p) {
		return "base64:" + base64.StdEncoding.EncodeToString(p)
	}
	return string(p)
}

// MarshalJSON is described at [Job.Params].
func (p Params) MarshalJSON() ([]byte, error) {
	switch {
	case len(p) == 0:
		return []byte("null"), nil
	case utf8.Valid(p) && json.Valid(p):
		return p, nil
	}
	return json.Marshal(p.String())
}

func jobOf(r store.JobRow) Job {
	return Job{
		r.ID, r.Queue, r.Kind, r.Status, r.Priority, Params(r.Params), r.Attempts, r.MaxAttempts, int64(r.Timeout.Seconds()),
		r.LastError, r.AvailableAt, r.CreatedAt, r.UpdatedAt, r.Duration.Milliseconds(), r.BatchID,
	}
}

// Page is a part of a list of jobs.
type Page struct {
	Jobs []Job `json:"jobs"`
	// Next continues the list, unless it is "".
	Next string `json:"next,omitempty"`
	// Partial says that the page is not full because the search ran out of time, having looked at Scanned jobs.
	Partial bool `json:"partial,omitempty"`
	Scanned int  `json:"scanned"`
	// At is when the jobs were read, if there are any.
	At time.Time `json:"-"`
}

const (
	// MaxPage is the most jobs that one page can have.
	MaxPage = 1000
	// previewLength is the number of characters to which a list cuts params and errors.
	previewLength = 400
	// searchBudget is the time after which a search takes no further step, once it has looked at searchFloor jobs,
	// and searchLimit that after which it takes none in any case.
	searchBudget = 120 * time.Millisecond
	searchLimit  = 200 * time.Millisecond
	searchFloor  = 10_000
)

// Jobs lists up to limit jobs, newest first. after is "", or the Next of the previous page with the same filter.
//
// With a status or a queue it goes status by status, by the index: within one, the latest change comes first, or for
// waiting jobs the last to run. Any other filter is tried on one job after another, for a fraction of a second.
func (a *Admin) Jobs(ctx context.Context, filter Filter, limit int, after string) (Page, error) {
	search, err := filter.search()
	if err != nil {
		return Page{}, err
	}
	if limit < 1 || limit > MaxPage {
		return Page{}, refusedf("the limit is %d: it must be from 1 to %d", limit, MaxPage)
	}
	scan := a.store.Scan(search)
	if after != "" {
		if _, err := fmt.Sscanf(after, "%d.%d.%d", &scan.Status, &scan.Key, &scan.ID); err != nil || scan.Status < 0 || after != cursorText(scan.Cursor) {
			return Page{}, refusedf("%.40q is not a place in a list: pass the one that the previous page gave", after)
		}
	}
	var page Page
	var found []store.Cursor
	for start, step := time.Now(), limit+1; !scan.Done() && len(found) <= limit; {
		if spent := time.Since(start); spent > searchLimit || spent > searchBudget && page.Scanned >= searchFloor {
			page.Partial, page.Next = len(found) < limit, cursorText(scan.Cursor)
			break
		}
		stepStart := time.Now()
		matched, looked, err := scan.Next(ctx, step)
		if err != nil {
			return Page{}, err
		}
		if found, page.Scanned = append(found, matched...), page.Scanned+looked; looked > 0 && time.Since(stepStart) < searchBudget/8 {
			step = min(3*step, 10_000)
		}
	}
	if len(found) > limit {
		found, page.Next = found[:limit], cursorText(found[limit-1])
	}
	rows, err := a.store.Jobs(ctx, lists.Map(found, func(c store.Cursor) int64 { return c.ID }), previewLength)
	page.Jobs = []Job{}
	for _, cursor := range found {
		if i := slices.IndexFunc(rows, func(r store.JobRow) bool { return r.ID == cursor.ID }); i >= 0 {
			page.Jobs, page.At = append(page.Jobs, jobOf(rows[i])), rows[i].Now
		}
	}
	return page, err
}

func cursorText(c store.Cursor) string { return fmt.Sprintf("%d.%d.%d", c.Status, c.Key, c.ID) }

// wordList writes "a, b and c".
func wordList[T ~string](words []T, conjunction string) (text string) {
	for i, word := range words {
		switch {
		case i == 0:
		case i == len(words)-1:
			text += " " + conjunction + " "
		default:
			text += ", "
		}
		text += string(word)
	}
	return text
}
