package admin

import (
	"context"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/lists"
	"github.com/quern-queue/quern/internal/store"
)

// failureSample is how many of the latest failed jobs Failures looks at.
const failureSample = 3000

// FailureGroup is failed jobs of one kind that went wrong alike.
type FailureGroup struct {
	Kind string `json:"kind"`
	// Cause is the first line of their errors, with # for each number of four digits or more.
	// With Kind it makes a [Filter] for all such jobs.
	Cause  string    `json:"cause"`
	Jobs   int64     `json:"jobs"`
	LastAt time.Time `json:"last_at"`
}

// Failures groups the latest 3,000 failed jobs, and returns up to 100 groups, the largest first.
// partial says that there are more failed jobs than it has looked at.
func (a *Admin) Failures(ctx context.Context) (groups []FailureGroup, partial bool, _ error) {
	var ids []int64
	scan := a.store.Scan(store.Search{Statuses: []quern.Status{quern.Failed}})
	for !scan.Done() && len(ids) <= failureSample {
		matched, _, err := scan.Next(ctx, failureSample+1-len(ids))
		if err != nil {
			return nil, false, err
		}
		ids = append(ids, lists.Map(matched, func(c store.Cursor) int64 { return c.ID })...)
	}
	rows, err := a.store.GroupFailures(ctx, ids[:min(len(ids), failureSample)], maxRelated)
	return lists.Map(rows, func(f store.Failures) FailureGroup { return FailureGroup(f) }), len(ids) > failureSample, err
}
