package e2e_test

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"pgregory.net/rapid"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/testdb"
)

// TestTheStoreAgreesWithAModel prints its seed when it fails; -rapid.seed repeats a run.
func TestTheStoreAgreesWithAModel(t *testing.T) {
	t.Parallel()
	db := testdb.Private(t, "--innodb-flush-log-at-trx-commit=2", "--sync-binlog=0") // it commits thousands of times
	rapid.Check(t, func(t *rapid.T) {
		for _, table := range []string{"task_queue", "task_errors", "task_workers"} {
			db.Do("DELETE FROM " + table)
		}
		t.Repeat(rapid.StateMachineActions(&machine{db: db, store: store.New(db.DB.DB), jobs: map[int64]*modelJob{}, alive: map[store.WorkerID]bool{}}))
	})
}

type modelJob struct {
	id                        int64
	kind                      string
	priority                  uint32
	status                    quern.Status
	due                       bool
	holder                    store.WorkerID
	claims                    uint32
	attempts, rescues, errors int
}

// machine does each operation to the store and to a model of it.
type machine struct {
	db     *testdb.DB
	store  *store.Store
	jobs   map[int64]*modelJob
	alive  map[store.WorkerID]bool
	claims []store.Claim // every one ever made, however stale
}

var kinds, workerIDs = rapid.SampledFrom([]string{"a", "b"}), rapid.SampledFrom([]store.WorkerID{1, 2, 3})

func (m *machine) where(keep func(*modelJob) bool) []*modelJob {
	jobs := slices.DeleteFunc(slices.Collect(maps.Values(m.jobs)), func(j *modelJob) bool { return !keep(j) })
	slices.SortFunc(jobs, func(a, b *modelJob) int { return cmp.Or(cmp.Compare(a.priority, b.priority), cmp.Compare(a.id, b.id)) })
	return jobs
}

func all(*modelJob) bool { return true }

func (m *machine) Enqueue(t *rapid.T) {
	tasks := rapid.SliceOfN(rapid.Custom(func(t *rapid.T) quern.Task {
		return quern.Define[int](kinds.Draw(t, "kind")).New(0, quern.Priority(rapid.Uint32Range(0, 2).Draw(t, "priority")),
			quern.Delay(rapid.SampledFrom([]time.Duration{0, 0, time.Hour}).Draw(t, "delay")))
	}), 1, 8).Draw(t, "tasks")
	ids, err := m.store.Enqueue(t.Context(), tasks)
	require.NoError(t, err)
	for i, task := range tasks {
		j := &modelJob{id: ids[i], kind: task.Kind, priority: task.Priority, status: quern.Pending, due: task.Delay == 0}
		if m.jobs[j.id] = j; !j.due {
			j.status = quern.Delayed
		}
	}
}

func (m *machine) Claim(t *rapid.T) {
	worker, known, limit := workerIDs.Draw(t, "worker"), rapid.SliceOfN(kinds, 1, 3).Draw(t, "kinds"), rapid.IntRange(1, 9).Draw(t, "limit")
	require.NoError(t, m.store.Heartbeat(t.Context(), store.Worker{ID: worker, Lease: time.Hour}))
	m.alive[worker] = true
	batch, err := m.store.Claim(t.Context(), store.ClaimRequest{
		Worker: worker, Queue: "default", Filter: store.Filter{Kinds: known}, Limit: limit, Accept: func(int, int) bool { return true },
	})
	require.NoError(t, err)

	var want, got []store.Claim
	ready := m.where(func(j *modelJob) bool { return j.status == quern.Pending && slices.Contains(known, j.kind) })
	for _, j := range ready[:min(limit, len(ready))] {
		if j.status = quern.Delayed; j.due {
			j.status, j.holder, j.claims = quern.Processing, worker, j.claims+1
			want = append(want, store.Claim{ID: j.id, Worker: worker, Number: j.claims})
		}
	}
	for _, job := range batch.Jobs {
		got = append(got, job.Claim)
	}
	require.Equal(t, want, got)
	m.claims = append(m.claims, got...)
}

func (m *machine) Record(t *rapid.T) {
	if len(m.claims) == 0 {
		return
	}
	outcomes := rapid.SampledFrom([]store.Result{
		{Status: quern.Completed, Attempt: 1}, {Status: quern.Pending}, {Status: quern.Pending, Survived: true},
		{Status: quern.Delayed, Delay: time.Hour, Attempt: 1, Error: "retry", Survived: true},
		{Status: quern.Failed, Attempt: 1, Error: "fail", Survived: true}, {Status: quern.Buried, Attempt: 1, Error: "bury", Survived: true},
	})
	var results []store.Result
	for _, claim := range rapid.SliceOfNDistinct(rapid.SampledFrom(m.claims), 1, 8, rapid.ID).Draw(t, "claims") {
		result := outcomes.Draw(t, "outcome")
		result.Claim = claim
		results = append(results, result)
	}
	m.record(t, results)
}

func (m *machine) record(t *rapid.T, results []store.Result) {
	recorded, err := m.store.Record(t.Context(), results, "test")
	require.NoError(t, err)
	require.Empty(t, recorded.Locked)
	for _, r := range results {
		j := m.jobs[r.ID]
		if j == nil || j.status != quern.Processing || j.holder != r.Worker || j.claims != r.Number {
			continue
		}
		j.status, j.holder, j.due = r.Status, 0, r.Status != quern.Delayed
		j.attempts, j.errors = j.attempts+r.Attempt, j.errors+min(len(r.Error), 1)
		if r.Survived {
			j.rescues = 0
		} else if r.Rescued {
			j.rescues++
		}
	}
}

func (m *machine) DieAndRescue(t *rapid.T) {
	dead := workerIDs.Draw(t, "worker")
	require.NoError(t, m.store.Retire(t.Context(), dead))
	m.alive[dead] = false
	strays, err := m.store.Strays(t.Context(), 99, nil, 0, 1000)
	require.NoError(t, err)
	require.Len(t, strays, len(m.where(func(j *modelJob) bool { return j.status == quern.Processing && !m.alive[j.holder] })))
	for _, claim := range strays {
		m.record(t, []store.Result{{Claim: claim, Status: quern.Pending, Rescued: true}})
	}
}

func (m *machine) ComeDueAndPromote(t *rapid.T) {
	for _, j := range m.where(func(j *modelJob) bool { return !j.due }) {
		if j.due = rapid.Bool().Draw(t, "due"); j.due {
			m.db.Do("UPDATE task_queue SET available_at = UTC_TIMESTAMP() - INTERVAL 1 SECOND WHERE id = ?", j.id)
		}
	}
	_, _, err := m.store.Promote(t.Context(), "default", store.Oldest, 1000)
	require.NoError(t, err)
	for _, j := range m.where(func(j *modelJob) bool { return j.status == quern.Delayed && j.due }) {
		j.status = quern.Pending
	}
}

func (m *machine) EditByHand(t *rapid.T) {
	jobs := m.where(all)
	if len(jobs) == 0 {
		return
	}
	j := jobs[rapid.IntRange(0, len(jobs)-1).Draw(t, "job")]
	j.status = rapid.SampledFrom([]quern.Status{quern.Pending, quern.Cancelled, quern.Buried}).Draw(t, "status")
	m.db.Do("UPDATE task_queue SET status = ? WHERE id = ?", string(j.status), j.id)
}

func (m *machine) Prune(t *rapid.T) {
	status := rapid.SampledFrom([]quern.Status{quern.Completed, quern.Cancelled, quern.Failed}).Draw(t, "status")
	keep := rapid.SampledFrom([]time.Duration{0, time.Hour}).Draw(t, "keep")
	_, err := m.store.Prune(t.Context(), status, "default", keep, store.Oldest, 1000)
	require.NoError(t, err)
	maps.DeleteFunc(m.jobs, func(_ int64, j *modelJob) bool { return j.status == status && keep == 0 })
}

func (m *machine) Check(t *rapid.T) {
	var want []string
	errors := 0
	for _, j := range m.where(all) {
		want = append(want, fmt.Sprintf("%d %s %d %d %d %d %d", j.id, j.status, j.holder, j.claims, j.attempts, j.rescues, j.errors))
		errors += j.errors
	}
	require.Equal(t, strings.Join(want, "\n"), m.db.Text(`
		SELECT id, status, worker_id, claims, attempts, rescues, (SELECT COUNT(*) FROM task_errors WHERE job_id = id)
		FROM task_queue ORDER BY priority, id`))
	require.Equal(t, errors, m.db.Int("SELECT COUNT(*) FROM task_errors"))
}
