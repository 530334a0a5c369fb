package store_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/producer"
)

func TestMain(m *testing.M) { testdb.Main(m) }

var anyDefault = store.Filter{Kinds: []string{"default", "other"}}

func claim(ctx context.Context, s *store.Store, from store.Position, limit int) (store.Batch, error) {
	return s.Claim(ctx, store.ClaimRequest{
		Worker: 1, Queue: "default", Filter: anyDefault, From: from, Limit: limit, Accept: func(int, int) bool { return true },
	})
}

// rowsRead is how many index entries and rows the pool's one session has looked at.
func rowsRead(t *testing.T, db *testdb.DB) (total int) {
	t.Helper()
	var counters []struct {
		Name  string `db:"Variable_name"`
		Value int    `db:"Value"`
	}
	require.NoError(t, db.Select(&counters, `SHOW SESSION STATUS WHERE Variable_name IN
		('Handler_read_next', 'Handler_read_prev', 'Handler_read_key', 'Handler_read_rnd_next', 'Handler_icp_attempts')`))
	for _, counter := range counters {
		total += counter.Value
	}
	return total
}

func requireCheap(t *testing.T, db *testdb.DB, name string, run func() error) {
	t.Helper()
	before := rowsRead(t, db)
	require.NoError(t, run(), name)
	require.Less(t, rowsRead(t, db)-before, 1000, name)
}

func TestHotStatementsReadAboutAsManyRowsAsTheyTake(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do("ALTER TABLE task_queue STATS_AUTO_RECALC = 0")
	db.Do("ANALYZE TABLE task_queue")
	db.Fill(testdb.Scale(120_000, 3_000_000), "status, priority, delay_seconds, queue",
		"ELT(1 + n % 3, 'pending', 'delayed', 'completed'), IF(n % 3, 0, 1024), IF(n % 3 = 1, 3600, 0), IF(n % 1000 < 3, 'small', 'default')")
	db.SetMaxOpenConns(1)
	s, ctx := store.New(db.DB.DB), t.Context()

	// One claim stays open throughout, and the others must get other jobs.
	begun, end := make(chan struct{}), make(chan struct{})
	var open sync.WaitGroup
	defer open.Wait()
	defer close(end)
	other := store.New(db.Open("").DB)
	open.Go(func() {
		_, err := other.Claim(ctx, store.ClaimRequest{Worker: 3, Queue: "default", Filter: anyDefault, Limit: 1, Accept: func(int, int) bool {
			close(begun)
			<-end
			return true
		}})
		assert.NoError(t, err)
	})
	testdb.Receive(t, begun)

	for _, statistics := range []string{"stale", "fresh"} {
		cheap := func(name string, run func() error) { requireCheap(t, db, name+" with "+statistics+" statistics", run) }
		for _, from := range []store.Position{{}, {Key: 1024, ID: 90_000}} {
			var batch store.Batch
			cheap("claim", func() (err error) { batch, err = claim(ctx, s, from, 50); return err })
			require.Len(t, batch.Jobs, 50)
			require.Greater(t, batch.Jobs[0].ID, max(3, from.ID-1))
			var results []store.Result
			for i, job := range batch.Jobs {
				results = append(results, store.Result{Claim: job.Claim, Status: []quern.Status{quern.Completed, quern.Pending}[i%2]})
			}
			cheap("strays", func() error { _, err := s.Strays(ctx, 2, map[string]time.Duration{"default": 1}, 0, 100); return err })
			cheap("record", func() error { _, err := s.Record(ctx, results, ""); return err })
		}
		cheap("sweep", func() error { _, err := s.Sweep(ctx, []string{"default", "none"}, anyDefault); return err })
		cheap("arrivals", func() error { _, err := s.Arrivals(ctx, 500, anyDefault); return err })
		cheap("unfinished", func() error {
			_, _, err := s.HasUnfinished(ctx, []string{"default"}, anyDefault, time.Minute)
			return err
		})
		cheap("promote", func() error { _, _, err := s.Promote(ctx, "default", store.Oldest, 50); return err })
		cheap("prune", func() error { _, err := s.Prune(ctx, quern.Completed, "default", 0, store.Oldest, 50); return err })
		cheap("prune nothing", func() error {
			_, err := s.Prune(ctx, quern.Completed, "default", time.Hour, store.Oldest, 50)
			return err
		})
		cheap("heads", func() error {
			heads, err := s.Heads(ctx, []store.Head{{Status: quern.Delayed, Queue: "gone"}}, quern.Delayed, quern.Completed)
			require.Len(t, heads, 4)
			return err
		})
		db.Do("ANALYZE TABLE task_queue")
	}
}

func TestALongLineOrALargeTableCostsTheAdmitterAndTheOperatorNothing(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Do("ALTER TABLE task_queue STATS_AUTO_RECALC = 0")
	db.Do("ANALYZE TABLE task_queue")
	db.Fill(testdb.Scale(60_000, 2_000_000), "status, order_key, limit_key, max_running",
		"IF(n % 3, 'blocked', 'completed'), IF(n % 3 = 1, 'long', NULL), IF(n % 3 = 2, 'long', NULL), 5")
	db.SetMaxOpenConns(1)
	s, ctx, p := store.New(db.DB.DB), t.Context(), producer.New(db.DB.DB)
	_, err := s.Admit(ctx, store.Wakeup{}, 100) // makes the admitter's row
	require.NoError(t, err)

	for _, statistics := range []string{"stale", "fresh"} {
		cheap := func(name string, run func() error) { requireCheap(t, db, name+" with "+statistics+" statistics", run) }
		kind := quern.Define[int]("default")
		var batch producer.EnqueuedBatch
		cheap("enqueue", func() (err error) {
			batch, err = p.EnqueueBatch(ctx, producer.Batch{Name: "b"}, producer.Tasks(
				kind.New(0, quern.OrderKey(statistics), quern.UniqueKey("u"), quern.After(3)), kind.New(0, quern.OrderKey(statistics)),
				kind.New(0, quern.LimitKey(statistics, quern.Limits{Concurrency: 3}))))
			return err
		})
		var firsts store.Wakeup
		cheap("patrol", func() (err error) { firsts, err = s.NextBlocked(ctx, new(store.Patrol), 50); return err })
		require.Less(t, firsts.Size(), 12)
		cheap("admit", func() error {
			round, err := s.Admit(ctx, firsts, 100)
			require.GreaterOrEqual(t, round.Released, 2)
			return err
		})
		db.Do("UPDATE task_batches SET straggler_id = 0")
		cheap("end batches", func() error { _, err := s.EndBatches(ctx, 10); return err })
		cheap("unfinished", func() error {
			_, _, err := s.HasUnfinished(ctx, []string{"default"}, anyDefault, time.Minute)
			return err
		})
		for name, search := range map[string]store.Search{
			"all": {}, "queue": {Queue: "default"}, "status": {Statuses: []quern.Status{quern.Completed}, Until: time.Now()}, "batch": {BatchID: batch.ID},
		} {
			for i, scan := range []*store.Scan{s.Scan(search), s.Scan(search)} {
				scan.OldestFirst = i == 1
				for range 5 {
					if !scan.Done() {
						cheap("scan by "+name, func() error { _, _, err := scan.Next(ctx, 50); return err })
					}
				}
			}
		}
		db.Do("ANALYZE TABLE task_queue")
	}
}

func TestALockedRowHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(20, "params", "n")
	s := store.New(db.Open("innodb_lock_wait_timeout=1").DB) // any wait becomes an error
	lock := func(id int) {
		tx := db.MustBegin()
		t.Cleanup(func() { require.NoError(t, tx.Rollback()) })
		tx.MustExec("SELECT id FROM task_queue WHERE id = ? FOR UPDATE", id)
	}

	lock(6)
	batch, err := claim(t.Context(), s, store.Position{}, 100)
	require.NoError(t, err)
	require.Len(t, batch.Jobs, 19)

	lock(12)
	var results []store.Result
	for _, job := range batch.Jobs {
		results = append(results, store.Result{Claim: job.Claim, Status: quern.Completed, Duration: time.Duration(job.ID/3) * time.Millisecond})
	}
	recorded, err := s.Record(t.Context(), results, "")
	require.NoError(t, err)
	require.Equal(t, map[store.Claim]bool{{ID: 12, Worker: 1, Number: 1}: true}, recorded.Locked)
	require.Equal(t, 18, db.Int("SELECT COUNT(*) FROM task_queue WHERE status = 'completed' AND duration_ms = id DIV 3"))

	lock(17)
	pruned, err := s.Prune(t.Context(), quern.Completed, "default", 0, store.Oldest, 100)
	require.NoError(t, err)
	require.Equal(t, 17, pruned.Deleted)
	require.Equal(t, "6\n12\n17", db.Text("SELECT id FROM task_queue ORDER BY id"))
}

func TestARescueLeavesAloneAJobThatMovedOnSinceItWasSeen(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	db.Fill(3, "status, worker_id, claims", "'processing', 9, 1")
	s := store.New(db.DB.DB)
	strays, err := s.Strays(t.Context(), 1, nil, 0, 100)
	require.NoError(t, err)
	require.Len(t, strays, 3)

	db.Do("UPDATE task_queue SET status = 'completed' WHERE id = 1")
	db.Do("UPDATE task_queue SET claims = 2 WHERE id = 2")
	var rescues []store.Result
	for _, stray := range strays {
		rescues = append(rescues, store.Result{Claim: stray, Status: quern.Pending, Rescued: true})
	}
	for range 2 { // and repeating the write changes nothing
		_, err = s.Record(t.Context(), rescues, "")
		require.NoError(t, err)
		require.Equal(t, "completed 0\nprocessing 0\npending 1", db.Text("SELECT status, rescues FROM task_queue ORDER BY id"))
	}
}
