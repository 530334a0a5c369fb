package e2e_test

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"
	"gorm.io/driver/mysql"
	"gorm.io/gorm"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/producer"
)

func TestFourProcessesRunEachOf100000JobsExactlyOnce(t *testing.T) {
	s := newSite(t, testdb.New(t))
	var workers []*process
	for range 4 {
		workers = append(workers, s.worker("--concurrency=100"))
	}
	s.Await("4", "SELECT COUNT(*) FROM task_workers")
	s.fill(100_000, "'plain'", "")
	s.AwaitStatuses("completed 100000")
	for _, w := range workers {
		w.send(syscall.SIGTERM)
		w.succeeds()
	}
	s.requireEachRanOnce(100_000)
}

func TestKillingOneOfFourProcessesLosesNothingAndDoublesNoEffect(t *testing.T) {
	s := newSite(t, testdb.New(t))
	s.fill(100_000, "IF(n % 10, 'plain', 'tx')", "")
	s.Do(`UPDATE task_queue SET params = JSON_SET(params, '$.wait_for', 'open') WHERE id <= 30`) // so that it surely dies holding jobs
	victim := s.worker("--concurrency=100", shortLease)
	s.Await("1", "SELECT COUNT(*) > 200 FROM effects")
	for range 3 {
		s.worker("--concurrency=100")
	}
	s.Await("1", "SELECT COUNT(*) > 1000 FROM effects")
	victim.kill()
	s.open()

	s.AwaitStatuses("completed 100000")
	require.Len(t, s.runs(), 100_000)
	require.Equal(t, "10000 10000", s.Text("SELECT COUNT(*), COUNT(DISTINCT token) FROM effects"))
	require.Equal(t, "1 1", s.Text("SELECT MAX(attempts), MAX(rescues) FROM task_queue"))
}

func TestTheFirstSignalLetsJobsFinishAndTheSecondHandsThemBack(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.New(t))
	s.fill(3, "'tx'", "'wait_for', CONCAT('open', n)")
	w := s.worker("--concurrency=2")
	s.awaitRuns(1, 1)
	s.awaitRuns(2, 1)
	w.send(syscall.SIGTERM)
	w.log.Await(t, "waiting for running jobs")
	s.write("open1", "")
	s.AwaitStatuses("pending 1\nprocessing 1\ncompleted 1")
	w.send(syscall.SIGINT)
	w.succeeds()
	require.Equal(t, "completed 1 1\npending 0 1\npending 0 0", s.Text("SELECT status, attempts, claims FROM task_queue ORDER BY id"))
	require.Equal(t, "1", s.Text("SELECT token FROM effects"))
}

func TestTenProcessesCanMigrateAtOnceWhileOthersAreKilled(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.Empty(t))
	doomed := s.start("quern", "migrate")
	s.Await("1", "SELECT COUNT(*) FROM information_schema.tables WHERE table_schema = DATABASE() AND table_name = 'task_migrations'")
	doomed.kill()
	var all []*process
	for range 10 {
		all = append(all, s.start("quern", "migrate"))
	}
	for _, p := range all {
		p.succeeds()
	}
	require.NotContains(t, s.run("quern", "migrate", "status", "--json"), "false")
}

func TestAHandlersProgramsDieWithAKilledWorker(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.New(t))
	s.write("config.yaml", `handlers: {default: {exec: [sh, -c, 'sleep 300 & echo $$ $! > tmp; mv tmp pids; wait']}}`)
	s.Client("INSERT INTO task_queue (params) VALUES ('{}')")
	w := s.start("quern", "work")
	var pids []byte
	testdb.Eventually(t, "the program to start", func() bool {
		pids, _ = os.ReadFile(filepath.Join(s.dir, "pids"))
		return pids != nil
	})
	w.kill()
	require.Len(t, strings.Fields(string(pids)), 2)
	for pid := range strings.FieldsSeq(string(pids)) {
		testdb.AwaitExit(t, pid)
	}
}

func TestJobsCommitAndRollBackWithAGORMTransaction(t *testing.T) {
	t.Parallel()
	db := testdb.New(t)
	p, kind := producer.New(db.DB.DB), quern.Define[int]("k")
	many := make([]quern.Task, 5000)
	for i := range many {
		many[i] = kind.New(i)
	}
	for _, prepare := range []bool{false, true} {
		orm, err := gorm.Open(mysql.New(mysql.Config{Conn: db.Open("").DB}), &gorm.Config{PrepareStmt: prepare})
		require.NoError(t, err)
		_, err = p.In(orm.Statement.ConnPool).Enqueue(t.Context(), kind.New(0))
		require.ErrorContains(t, err, "needs a transaction")

		for _, outcome := range []error{os.ErrInvalid, nil} {
			require.Equal(t, outcome, orm.Transaction(func(tx *gorm.DB) error {
				prepared := func() (count int) {
					require.NoError(t, tx.Raw("SHOW SESSION STATUS LIKE 'Com_stmt_prepare'").Row().Scan(new(string), &count))
					return count
				}
				before := prepared()
				_, err := p.In(tx.Statement.ConnPool).Enqueue(t.Context(), kind.New(0))
				require.NoError(t, err)
				_, err = p.In(tx.Statement.ConnPool).EnqueueMany(t.Context(), many)
				require.NoError(t, err)
				require.LessOrEqual(t, prepared()-before, 1, "only the query that counts may be prepared")
				return outcome
			}))
		}
	}
	require.Equal(t, 2*5001, db.Int("SELECT COUNT(*) FROM task_queue"))
}

func TestAProgramThatOnlyEnqueuesAndWorksLinksLittle(t *testing.T) {
	t.Parallel()
	s := &site{t: t, dir: ".."}
	linked := s.run("go", "list", "-deps", "./producer", "./worker")
	require.Contains(t, linked, "go-sql-driver")
	require.NotRegexp(t, "cobra|yaml|goose|cron|net/http\n", linked)
}
