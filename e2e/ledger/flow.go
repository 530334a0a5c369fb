package ledger

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"slices"
)

// Limit is the concurrency of each limit key, and of the queue "limited".
const Limit = 3

// checkFlow checks orders, parents, follow-ups, limits and unique keys. That no job is left blocked, and that a
// follow-up has its effect once, judge has checked already.
func (r *Report) checkFlow(ctx context.Context, dir string, db *sql.DB, jobs map[int64]*job) error {
	follows := func(j, earlier *job, what string, count *int) {
		if *count++; len(earlier.rows) != 1 || j.firstRun.UnixMicro() < earlier.rows[0].updatedMicros {
			r.Violations = append(r.Violations, fmt.Sprintf("job %d started before %s had ended: %+v", j.rows[0].id, what, *earlier))
		}
	}
	lines := map[string][]*job{}
	for _, j := range jobs {
		if len(j.rows) != 1 {
			continue
		}
		row := j.rows[0]
		if row.orderKey != "" && j.acknowledged { // any other may have been committed late
			lines[row.orderKey] = append(lines[row.orderKey], j)
		}
		if row.params.After != 0 {
			follows(j, jobs[row.params.After], "its parent", &r.Children)
		}
		for _, member := range row.params.Ends {
			follows(j, jobs[member], "a job of its batch", &r.FollowUps)
		}
	}
	for _, line := range lines {
		slices.SortFunc(line, func(a, b *job) int { return cmp.Compare(a.rows[0].id, b.rows[0].id) })
		for i := 1; i < len(line); i++ {
			follows(line[i], line[i-1], "the job ahead of it", &r.Ordered)
		}
	}

	entries, err := Read(dir)
	if err != nil {
		return err
	}
	for _, e := range entries {
		if e.Running > Limit {
			r.Violations = append(r.Violations, fmt.Sprintf("%d jobs ran at once, over the limit", e.Running))
		} else if e.Running == Limit {
			r.Full++
		}
	}
	var key, statuses string
	return scan(ctx, db, `SELECT unique_key, GROUP_CONCAT(status) FROM task_queue WHERE unique_key IS NOT NULL GROUP BY unique_key`,
		[]any{&key, &statuses}, func() error {
			if r.UniqueKeys++; statuses != "completed" {
				r.Violations = append(r.Violations, fmt.Sprintf("the jobs with the unique key %s are %s", key, statuses))
			}
			return nil
		})
}
