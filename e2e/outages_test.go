package e2e_test

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/e2e/ledger"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/producer"
)

// These tests are about a database that fails, stalls or is set up badly.

var (
	plainKind = quern.Define[ledger.Params]("plain")
	txKind    = quern.Define[ledger.Params]("tx")
)

// Pieces of the statements that claim and complete jobs.
const (
	claiming   = "SET status = 'processing'"
	completing = "SET status = 'completed'"
)

// refuse makes the server answer with an error the first so many updates that set a status.
func (s *site) refuse(status string, errno, times int) {
	s.Do("CREATE TABLE tries (n SERIAL PRIMARY KEY)") // no rollback takes an id back
	s.Do(fmt.Sprintf(`CREATE TRIGGER refuse BEFORE UPDATE ON task_queue FOR EACH ROW
		IF NEW.status = '%s' THEN
			INSERT INTO tries VALUES (NULL);
			IF LAST_INSERT_ID() <= %d THEN
				SIGNAL SQLSTATE '%s' SET MYSQL_ERRNO = %d, MESSAGE_TEXT = 'refused';
			END IF;
		END IF`, status, times, map[int]string{1213: "40001", 1205: "HY000", 1644: "45000"}[errno], errno))
}

func TestWhenAResultIsRefusedOnlyTheWriteIsRepeated(t *testing.T) {
	t.Parallel()
	for _, errno := range []int{1213, 1205, 1644} {
		s := newSite(t, testdb.New(t))
		s.refuse("completed", errno, 4)
		s.fill(20, "'plain'", "")
		s.worker("--drain").succeeds()
		s.requireEachRanOnce(20)
		require.Equal(t, "completed 1 5", s.Text("SELECT DISTINCT status, attempts, (SELECT MIN(n) FROM tries) FROM task_queue"))
	}
}

func TestAConnectionCutAtTheWorstMomentCostsNothing(t *testing.T) {
	t.Parallel()
	for name, cut := range map[string]trap{
		"claim":                   {on: claiming},
		"claim's commit":          {on: "COMMIT", after: claiming},
		"reply to claim's commit": {on: "COMMIT", after: claiming, delivered: true},
		"result":                  {on: completing},
		"result's commit":         {on: "COMMIT", after: completing},
		"reply to result's":       {on: "COMMIT", after: completing, delivered: true},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			for _, kind := range []string{"'plain'", "'tx'"} {
				s := newSite(t, testdb.New(t))
				sprung := s.throughProxy(s.DSN).set(cut)
				s.fill(20, kind, "")
				s.Do("UPDATE task_queue SET max_attempts = 1")
				s.worker("--drain").succeeds()
				testdb.Receive(t, sprung)
				require.Equal(t, "completed 1 0 NULL", s.Text("SELECT DISTINCT status, attempts, rescues, last_error FROM task_queue"))
				if kind == "'plain'" {
					s.requireEachRanOnce(20)
				} else {
					require.Equal(t, "20 20", s.Text("SELECT COUNT(*), COUNT(DISTINCT token) FROM effects"))
				}
			}
		})
	}
}

func TestAConnectionThatGoesSilentForGoodLeavesNoJobStuck(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.New(t))
	s.Do("ALTER TABLE effects ADD UNIQUE (token)") // so that a second run needs the first one's lock
	network := s.throughProxy(s.DSN)
	var traps []<-chan struct{}
	for _, at := range [][2]string{
		{"COMMIT", claiming}, {"GET_LOCK", ""}, {"SAVEPOINT quern_handler", ""}, {"RELEASE SAVEPOINT", ""},
		{completing, "INTO effects"}, {"COMMIT", "INTO effects"},
	} {
		traps = append(traps, network.set(trap{on: at[0], after: at[1], silent: true}))
	}
	s.fill(20, "'tx'", "")
	s.Do("UPDATE task_queue SET max_attempts = 1")
	s.worker(shortLease, "--drain").succeeds()
	for _, sprung := range traps {
		testdb.Receive(t, sprung)
	}
	s.AwaitStatuses("completed 20")
	require.Equal(t, 20, s.Int("SELECT COUNT(*) FROM effects"))
}

func TestAFailingClaimStartsNoHandlerAndDoesNotLookLikeAnEmptyQueue(t *testing.T) {
	t.Parallel()
	for _, flag := range []string{"--drain", "--once"} {
		s := newSite(t, testdb.New(t))
		s.refuse("processing", 1644, 1_000_000)
		s.fill(1, "'plain'", "")
		w := s.worker(flag)
		looks := int64(0)
		testdb.Eventually(t, "five refusals", func() bool {
			looks++
			return s.Do("INSERT INTO tries VALUES (NULL)")-looks >= 5
		})
		w.log.Await(t, "refused")
		require.Empty(t, s.runs())
		s.Do("DROP TRIGGER refuse")
		w.succeeds()
		require.Equal(t, "completed 1", s.Text("SELECT status, attempts FROM task_queue"))
	}
}

func TestWorkersUnderSupervisordSitOutAnOutage(t *testing.T) {
	t.Parallel()
	outage := testdb.Scale(6*time.Second, time.Minute)
	s := newSite(t, testdb.Private(t))
	s.env = []string{"QUERN_LEASE=" + testdb.Scale("4s", "25s")}
	s.write("config.yaml", "")
	s.fill(25, "IF(n % 2, 'plain', 'tx')", held)

	s.Server.Kill()
	supervisor := s.supervise("app")
	time.Sleep(outage)
	require.NoError(t, s.Server.Restart(t.Context()))
	s.AwaitStatuses("processing 25")
	pids := supervisor.control("pid", "all")

	s.Server.Kill()
	time.Sleep(outage)
	require.NoError(t, s.Server.Restart(t.Context()))
	s.Await("25", "SELECT COUNT(*) FROM task_queue WHERE status = 'processing' AND claims > 1")

	everything := s.MustBegin()
	everything.MustExec("UPDATE task_queue SET priority = priority + 1")
	s.open()
	time.Sleep(outage)
	require.NoError(t, everything.Commit())

	s.Await("completed 1 0", "SELECT DISTINCT status, attempts, rescues FROM task_queue")
	require.Equal(t, "12 12", s.Text("SELECT COUNT(*), COUNT(DISTINCT token) FROM effects"))
	require.Equal(t, pids, supervisor.control("pid", "all"))
	require.NotContains(t, supervisor.daemon.log.String(), "exited")
}

func TestWorkGoesOnWhenTheOldPrimaryStillAnswersReadOnly(t *testing.T) {
	t.Parallel()
	var sites [2]*site
	var configs [2]*mysql.Config
	for i := range sites {
		sites[i] = newSite(t, testdb.Private(t))
		var err error
		// Not root, whom read_only would not stop.
		sites[i].Do("CREATE USER app@localhost")
		sites[i].Do("CREATE DATABASE shop")
		sites[i].Do("GRANT ALL ON shop.* TO app@localhost")
		sites[i].run("quern", "migrate", "--dsn", sites[i].Server.Config("shop").FormatDSN())
		sites[i].Do("CREATE TABLE shop.effects LIKE effects")
		configs[i], err = mysql.ParseDSN("app@unix(" + sites[i].Server.Socket() + ")/shop")
		require.NoError(t, err)
	}
	old, promoted := sites[0], sites[1]
	route := old.throughProxy(configs[0].FormatDSN())
	w := old.worker(shortLease)
	p := producer.New(old.OpenDSN(old.dsn).DB)
	enqueue := func() {
		for range 20 {
			_, err := p.EnqueueMany(t.Context(), []quern.Task{plainKind.New(ledger.Params{}), txKind.New(ledger.Params{SleepMS: 100})})
			require.NoError(t, err)
		}
	}
	const completed = "SELECT COUNT(*), MAX(attempts), (SELECT COUNT(*) FROM shop.effects) FROM shop.task_queue WHERE status = 'completed'"
	enqueue()
	old.Await("40 1 20", completed)

	route.upstream.Store(configs[1])
	old.Do("SET GLOBAL read_only = ON")
	// One job must not use up its rescues on the stale connections of the handlers' pool.
	_, err := p.Enqueue(t.Context(), txKind.New(ledger.Params{}))
	require.NoError(t, err)
	promoted.Await("1 1 1", completed)
	enqueue()
	promoted.Await("41 1 21", completed)
	require.True(t, w.running())
}

func TestStatementBasedLoggingIsRefusedAtStart(t *testing.T) {
	t.Parallel()
	s := newSite(t, testdb.Private(t, "--log-bin=binlog", "--server-id=1"))
	s.Do("SET GLOBAL binlog_format = 'STATEMENT'")
	w := s.worker("--drain")
	testdb.Receive(t, w.Exited())
	require.Error(t, w.Wait())
	require.Equal(t, "app: the server has binlog_format=STATEMENT, which cannot log Quern's claims: set it to ROW or MIXED\n", w.log.String())
}

func TestWithSmallPacketsBatchesAreSplitAndAnOversizedJobIsRefused(t *testing.T) {
	s := newSite(t, testdb.Private(t, "--max-allowed-packet=1M"))
	p := producer.New(s.DB.DB.DB)
	tasks := make([]quern.Task, 100_000)
	for i := range tasks {
		tasks[i] = plainKind.New(ledger.Params{Token: int64(i + 1)})
	}
	oversized := plainKind.Raw().New(bytes.Repeat([]byte("x"), 2<<20))
	_, err := p.Enqueue(t.Context(), oversized)
	require.ErrorIs(t, err, quern.ErrInvalid)
	require.ErrorContains(t, err, "max_allowed_packet is 1048576")
	_, err = p.EnqueueMany(t.Context(), append(tasks[:3:3], oversized))
	require.ErrorIs(t, err, quern.ErrInvalid)

	_, err = p.EnqueueMany(t.Context(), tasks)
	require.NoError(t, err)
	s.worker("--drain", "--concurrency=2000").succeeds()
	s.AwaitStatuses("completed 100000")

	// Long errors fill packets too.
	s.write("config.yaml", fmt.Sprintf("handlers: {noisy: {sql: 'DO :%s'}}", strings.Repeat("é", 4000)))
	s.Fill(500, "kind", "'noisy'")
	s.worker("--drain", "--concurrency=2000", "--log-level=error+1").succeeds()
	s.AwaitStatuses("completed 100000\nfailed 500")
}

func TestProducersWorkersAndThePrunerNeverDeadlock(t *testing.T) {
	s := newSite(t, testdb.Private(t, "--loose-innodb-snapshot-isolation=ON"))
	s.Do("INSERT INTO task_queue_settings (queue, keep_seconds) VALUES ('default', 0)")
	var workers []*process
	for range 8 {
		workers = append(workers, s.worker("--concurrency=4"))
	}
	each := testdb.Scale(200, 2000)
	p := producer.New(s.DB.DB.DB)
	var producers sync.WaitGroup
	for n := range 8 {
		producers.Go(func() {
			for i := range each {
				task := []quern.Kind[ledger.Params]{plainKind, txKind}[i%2].New(
					ledger.Params{Token: int64(1 + n*each + i)}, quern.Delay(time.Duration(i%3)*20*time.Millisecond))
				if n%2 == 0 {
					_, err := p.Enqueue(t.Context(), task)
					assert.NoError(t, err)
					time.Sleep(10 * time.Millisecond) // keeps the table nearly empty
					continue
				}
				tx := s.MustBegin()
				_, err := p.In(tx).Enqueue(t.Context(), task)
				time.Sleep(time.Duration(i%30) * time.Millisecond)
				assert.NoError(t, err)
				assert.NoError(t, tx.Commit())
			}
		})
	}
	producers.Wait()
	s.AwaitStatuses("")
	s.requireEachRanOnce(8 * each)
	require.Zero(t, s.Int("SELECT count FROM information_schema.innodb_metrics WHERE name = 'lock_deadlocks'"))
	for _, w := range workers {
		require.NotContains(t, w.log.String(), "level=WARN")
	}
}

func TestABackupsSnapshotDoesNotSlowTheDrain(t *testing.T) {
	s := newSite(t, testdb.Private(t, "--innodb-buffer-pool-size=1G"))
	jobs := testdb.Scale(50_000, 500_000)
	drain := func() (pages int, took time.Duration) {
		s.fill(jobs, "'plain'", "")
		pagesRead := func() int {
			return s.Int("SELECT count FROM information_schema.innodb_metrics WHERE name = 'buffer_pool_read_requests'")
		}
		before, start := pagesRead(), time.Now()
		s.worker("--drain", "--concurrency=100").succeeds()
		return pagesRead() - before, time.Since(start)
	}
	normalPages, normal := drain()
	backup := s.MustBegin()
	defer backup.Rollback()
	backup.MustExec("SELECT COUNT(*) FROM effects")
	heldPages, slowed := drain()

	s.AwaitStatuses(fmt.Sprint("completed ", 2*jobs))
	t.Logf("%d jobs took %s and %d page reads, and behind a snapshot %s and %d", jobs, normal, normalPages, slowed, heldPages)
	require.Less(t, heldPages, 2*normalPages)
	if testdb.Scale(false, true) { // times mean something only on a quiet machine
		require.Less(t, slowed, 2*normal)
	}
}

func TestAPrunerThatIsKilledKeepsItsProgress(t *testing.T) {
	s := newSite(t, testdb.Private(t, "--innodb-buffer-pool-size=1G"))
	old := testdb.Scale(100_000, 2_000_000)
	s.Fill(old, "status, updated_at", "'completed', '2020-01-01'")
	last := s.MustBegin() // keeps the prune from ending before the kill
	last.MustExec("SELECT id FROM task_queue WHERE id = ? FOR UPDATE", s.Int("SELECT MAX(id) FROM task_queue"))
	pruner := s.worker()
	largest := 0
	testdb.Eventually(t, "a tenth to be pruned", func() bool {
		time.Sleep(110 * time.Millisecond) // innodb_trx is refreshed only after 100 ms without a read
		largest = max(largest, s.Int("SELECT IFNULL(MAX(trx_rows_modified), 0) FROM information_schema.innodb_trx"))
		return s.Int("SELECT MIN(id) FROM task_queue") > old/10
	})

	jobs := testdb.Scale(2000, 100_000)
	work := func() time.Duration {
		s.fill(jobs, "'plain'", "")
		start := time.Now()
		s.Await("0", "SELECT EXISTS (SELECT 1 FROM task_queue WHERE status IN ('pending', 'processing'))")
		return time.Since(start)
	}
	during := work()
	pruner.kill()
	require.NoError(t, last.Rollback())
	s.requireEachRanOnce(jobs)
	require.LessOrEqual(t, largest, 2000)
	left := s.Int("SELECT COUNT(*) FROM task_queue WHERE updated_at = '2020-01-01'")
	require.True(t, left > 0 && left <= old*9/10, "%d of %d are left", left, old)

	s.worker()
	s.AwaitStatuses(fmt.Sprint("completed ", jobs))
	after := work()
	t.Logf("%d jobs took %s during the prune, which was killed with %d of %d left, and %s after it", jobs, during, left, old, after)
	if testdb.Scale(false, true) { // times mean something only on a quiet machine
		require.Less(t, during, 2*after)
	}
}
