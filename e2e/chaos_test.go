package e2e_test

import (
	"cmp"
	"context"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern/e2e/ledger"
	"github.com/quern-queue/quern/internal/testdb"
	"github.com/quern-queue/quern/producer"
)

func TestChaosLosesNothingDoublesNothingAndLeavesNothingStuck(t *testing.T) {
	s := newSite(t, testdb.Private(t))
	c := newChaos(s, s.DSN, "app")
	c.faults["server killed"] = func() {
		s.Server.Kill()
		c.pause(3 * time.Second)
		require.NoError(t, s.Server.Restart(t.Context()))
		c.pause(testdb.Scale(2*time.Second, 15*time.Second)) // lets work get going again
	}
	c.requireSound(c.run(testdb.Scale(5000, 200_000), testdb.Scale(15*time.Second, 2*time.Minute)))
}

func TestTheCheckerCatchesABrokenOwnershipCheck(t *testing.T) {
	broken := buildChanged(t, strings.NewReplacer(`complete(ctx, tx, results, fence(results))`, `complete(ctx, tx, results, "TRUE")`).Replace)
	s := newSite(t, testdb.New(t))
	c := newChaos(s, s.DSN, broken)
	// Many, so that some come just before a handler ends, too late for the worker to notice in any other way.
	c.faults = map[string]func(){"running jobs reset": func() {
		for range 20 {
			c.resetRunning(s.DB.DB)
			time.Sleep(50 * time.Millisecond)
		}
	}}
	require.Regexp(t, `had its effect ([2-9]|\d\d+) times`, strings.Join(c.run(3000, 4*time.Second).Violations, "\n"))
}

func TestTheCheckerCatchesBrokenGatesAndEdges(t *testing.T) {
	broken := buildChanged(t, strings.NewReplacer(
		`room = m.Concurrency - running`, `room = 2 * m.Concurrency`, `isOrdered(id) && gates[id].running > 0`, `false`,
		`AND parent.status = 'completed' THEN 'meet'`, `THEN 'meet'`, `AND batch.finished_at IS NOT NULL THEN 'meet'`, `THEN 'meet'`).Replace)
	s := newSite(t, testdb.New(t))
	c := newChaos(s, s.DSN, broken)
	c.faults = map[string]func(){"none": func() {}}
	violations := strings.Join(c.run(4000, 3*time.Second).Violations, "\n")
	for _, want := range []string{"over the limit", "before the job ahead of it", "before its parent", "before a job of its batch"} {
		require.Contains(t, violations, want)
	}
}

// chaos is a run of producers, four workers and their schedulers under faults.
// The seed fixes the jobs and the order of the faults, though not how the processes interleave.
type chaos struct {
	*site
	app     string
	seed    uint64
	random  *rand.Rand
	network *proxy
	direct  *sqlx.DB // not through the proxy
	workers [4]*process
	faults  map[string]func()
	later   sync.WaitGroup // the second halves of faults

	leaving map[*process]bool // told to stop, and replaced
	frozen  [4]atomic.Bool
}

func newChaos(s *site, server, app string) *chaos {
	seed, _ := strconv.ParseUint(os.Getenv("SEED"), 10, 64)
	c := &chaos{site: s, app: app, seed: cmp.Or(seed, 1), network: s.throughProxy(server), leaving: map[*process]bool{}}
	c.random = rand.New(rand.NewPCG(c.seed, 0))
	s.write("config.yaml", "schedules: {s: {cron: '@every 1s', kind: plain, missed: all}}")
	s.Do("INSERT INTO task_queue_settings (queue, max_running) VALUES ('limited', ?)", ledger.Limit)
	c.direct = s.OpenDSN(server + "?readTimeout=5s")

	c.faults = map[string]func(){
		"worker killed": c.onWorker(func(i int) {
			c.workers[i].kill()
			c.startWorker(i)
		}),
		"worker terminated": c.onWorker(func(i int) {
			c.workers[i].log.Await(s.t, "level=") // by its first line it handles signals
			c.workers[i].send(syscall.SIGTERM)
			c.leaving[c.workers[i]] = true
			c.startWorker(i)
		}),
		"worker frozen": c.onWorker(func(i int) {
			w := c.workers[i]
			c.frozen[i].Store(true)
			w.send(syscall.SIGSTOP)
			c.after(8*time.Second, func() { // up to two leases
				assert.NoError(s.t, w.Signal(syscall.SIGCONT))
				c.frozen[i].Store(false)
			})
		}),
		"connections cut": func() { c.network.each((*link).cut) },
		"connections dropped silently": func() {
			var links []*link
			c.network.each(func(l *link) {
				if len(links) < 20 {
					l.silent.Store(true)
					links = append(links, l)
				}
			})
			c.after(8*time.Second, func() {
				for _, l := range links {
					l.cut()
				}
			})
		},
		"network delayed": func() {
			c.network.delay.Store(c.random.Int64N(int64(50 * time.Millisecond)))
			c.after(2*time.Second, func() { c.network.delay.Store(0) })
		},
		"replies to commits lost": func() {
			for _, after := range []string{claiming, completing, "INTO effects", "INTO task_queue", "INTO task_batches"} {
				c.network.set(trap{on: "COMMIT", after: after, delivered: true})
			}
			c.network.set(trap{on: "@@autocommit", delivered: true})
		},
		"running jobs reset": func() { c.resetRunning(c.direct) },
	}
	return c
}

// resetRunning is an operator who sets running jobs back to pending. The server may be away.
func (c *chaos) resetRunning(db *sqlx.DB) {
	var ids []int64
	_ = db.Select(&ids, "SELECT id FROM task_queue WHERE status = 'processing' LIMIT 30")
	for _, id := range ids {
		_, _ = db.Exec("UPDATE task_queue SET status = 'pending' WHERE id = ? AND status = 'processing'", id)
	}
}

func (c *chaos) startWorker(i int) {
	c.workers[i] = c.start(c.app, "work", shortLease, "--concurrency=50")
}

func (c *chaos) onWorker(fault func(i int)) func() {
	return func() {
		if i := c.random.IntN(len(c.workers)); !c.frozen[i].Load() {
			require.True(c.t, c.workers[i].running(), "a worker exited by itself:\n%s", c.workers[i].log)
			fault(i)
		}
	}
}

func (c *chaos) pause(most time.Duration) { time.Sleep(time.Duration(c.random.Int64N(int64(most)))) }

func (c *chaos) after(most time.Duration, do func()) {
	c.later.Add(1)
	time.AfterFunc(time.Duration(c.random.Int64N(int64(most))), func() {
		defer c.later.Done()
		do()
	})
}

// run goes on until so many jobs are acknowledged, which takes span or longer, and every fault has struck.
// Then it lets the work finish, and checks it.
func (c *chaos) run(jobs int, span time.Duration) *ledger.Report {
	start := time.Now()
	for i := range c.workers {
		c.startWorker(i)
	}
	book, err := ledger.Open(c.dir)
	require.NoError(c.t, err)
	defer book.Close()

	const producers, meanCall = 8, 4.6 // jobs a call, as load picks them
	load := &load{t: c.t, book: book, db: c.OpenDSN(c.dsn + "?readTimeout=10s")}
	load.db.SetMaxIdleConns(producers)
	load.producer = producer.New(load.db.DB)
	ctx, stop := context.WithCancel(c.t.Context())
	var producing sync.WaitGroup
	defer producing.Wait()
	defer stop()
	producing.Go(func() { load.watchLimits(ctx, c.direct) })
	for n := range uint64(producers) {
		producing.Go(func() {
			load.run(ctx, n, rand.New(rand.NewPCG(c.seed, n+1)), time.Duration(float64(span)*producers*meanCall/float64(jobs)))
		})
	}

	struck := map[string]int{}
	for load.acknowledged.Load() < int64(jobs) {
		names := slices.Sorted(maps.Keys(c.faults))
		c.random.Shuffle(len(names), func(i, j int) { names[i], names[j] = names[j], names[i] })
		for _, name := range names {
			c.pause(testdb.Scale(1500*time.Millisecond, 3*time.Second))
			c.faults[name]()
			struck[name]++
		}
		require.Less(c.t, time.Since(start), span+testdb.Patience, "the producers are not getting through")
	}
	stop()
	producing.Wait()
	c.later.Wait()

	c.Await("0", "SELECT COUNT(*) FROM task_queue WHERE status IN ('pending', 'delayed', 'blocked', 'processing') AND params IS NOT NULL")
	scheduled := time.Since(start)
	for _, w := range c.workers {
		w.log.Await(c.t, "level=")
		w.send(syscall.SIGTERM)
		w.succeeds()
	}
	for w := range c.leaving {
		testdb.Receive(c.t, w.Exited()) // with 1 if the server stayed away for a lease, and results were left
	}
	c.start(c.app, "work", shortLease, "--drain", "--no-schedule").succeeds()

	report, err := ledger.Check(c.t.Context(), c.dir, c.DB.DB.DB, scheduled)
	require.NoError(c.t, err)
	shown := *report
	shown.Violations = shown.Violations[:min(3, len(shown.Violations))]
	c.t.Logf("seed %d, %.0f s, %d violations\nfaults: %v\n%+v", c.seed, time.Since(start).Seconds(), len(report.Violations), struck, shown)
	return report
}

func (c *chaos) requireSound(report *ledger.Report) {
	require.Zero(c.t, len(report.Violations))
	for what, count := range map[string]int{
		"rollbacks": report.RolledBack, "effects": report.Effects, "repeated runs": report.Repeated, "lost replies": report.Landed,
		"ordered jobs": report.Ordered, "children": report.Children, "follow-ups": report.FollowUps, "unique keys": report.UniqueKeys, "full limits": report.Full,
	} {
		require.Positive(c.t, count, "the run had no %s, so it proves little", what)
	}
}
