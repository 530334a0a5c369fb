package e2e_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"sync/atomic"
	"testing"
	"time"

	"github.com/jmoiron/sqlx"
	"github.com/stretchr/testify/assert"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/e2e/ledger"
	"github.com/quern-queue/quern/producer"
)

// load enqueues a mix of jobs in a mix of ways, and notes what it was told.
type load struct {
	t        *testing.T
	book     *ledger.Writer
	db       *sqlx.DB
	producer *producer.Producer

	tokens, acknowledged atomic.Int64
}

func (l *load) run(ctx context.Context, number uint64, random *rand.Rand, every time.Duration) {
	ticker := time.NewTicker(every)
	defer ticker.Stop()
	for ; ctx.Err() == nil; <-ticker.C {
		tokens := make([]int64, []int{1, 1, 1, 5, 15}[random.IntN(5)])
		tasks := make([]quern.Task, len(tokens))
		for i := range tokens {
			tokens[i] = l.tokens.Add(1)
		}
		// One call in five is under flow control.
		flow := random.IntN(25)
		for i, token := range tokens {
			if tasks[i] = mixedTask(random, token); flow < 5 {
				tasks[i] = flowTask(random, flow, number, tokens, i)
			}
			assert.NoError(l.t, l.book.Write(ledger.Entry{Event: ledger.Asked, Token: token, At: time.Now().Add(tasks[i].Delay)}))
		}
		if flow == 5 { // all producers race for the same keys
			l.enqueue([]quern.Task{plainKind.New(ledger.Params{}, quern.UniqueKey(fmt.Sprint(time.Now().Unix())), quern.UniqueFor(time.Hour))}, false, random.IntN(10))
		}
		ids, event := l.enqueue(tasks, flow == inBatch, random.IntN(10))
		for i, token := range tokens {
			entry := ledger.Entry{Event: event, Token: token}
			if event == ledger.Acknowledged {
				l.acknowledged.Add(1)
			}
			if ids != nil {
				entry.ID = ids[i]
			}
			assert.NoError(l.t, l.book.Write(entry))
		}
	}
}

func mixedTask(random *rand.Rand, token int64) quern.Task {
	kind, params := plainKind, ledger.Params{Token: token}
	options := []quern.Option{quern.MaxAttempts(3), quern.Priority(random.Uint32N(3))}
	if random.IntN(6) == 0 {
		kind = txKind
	}
	if token%200 == 0 { // so that there is always a transaction open for a fault to strike
		return txKind.New(ledger.Params{Token: token, SleepMS: 1000}, options...)
	}
	switch n := random.IntN(100); {
	case n < 10:
		options = append(options, quern.Delay(time.Duration(random.IntN(3000))*time.Millisecond))
	case n < 15:
		params.Fail = 1 + random.IntN(3)
	case n < 18:
		params.SleepMS = random.IntN(1000)
	}
	return kind.New(params, options...)
}

// The sorts of flow control.
const (
	inOrder = iota
	underKey
	inLimitedQueue
	inChain
	inBatch // of which the last task is the follow-up
)

// flowTask returns task i of a call. It fails less often than it may, so that nothing stays blocked behind it.
func flowTask(random *rand.Rand, flow int, producer uint64, tokens []int64, i int) quern.Task {
	kind, params := plainKind, ledger.Params{Token: tokens[i], Fail: random.IntN(20) / 18, SleepMS: random.IntN(15)}
	options := []quern.Option{quern.MaxAttempts(3), quern.Priority(random.Uint32N(3))}
	if random.IntN(6) == 0 {
		kind = txKind
	}
	switch {
	case flow == inOrder: // one producer's, so that the order of ids is the order of commits
		options = append(options, quern.OrderKey(fmt.Sprint(producer, ".", random.IntN(4))))
	case flow == underKey:
		options = append(options, quern.LimitKey(fmt.Sprint(tokens[0]%4), quern.Limits{Concurrency: ledger.Limit}))
	case flow == inLimitedQueue:
		kind = quern.Define[ledger.Params]("limited", quern.Queue("limited"))
	case flow == inChain:
		if options = append(options, quern.Step(fmt.Sprint(tokens[i]))); i > 0 {
			params.After = tokens[random.IntN(i)]
			options = append(options, quern.AfterSteps(fmt.Sprint(params.After)))
		}
	case i == len(tokens)-1:
		kind, params.Ends = txKind, tokens[:i]
	}
	return kind.New(params, options...)
}

// watchLimits notes how many jobs of each limit are processing at once. The server may be away.
func (l *load) watchLimits(ctx context.Context, db *sqlx.DB) {
	for tick := time.Tick(25 * time.Millisecond); ctx.Err() == nil; <-tick {
		var counts []int
		_ = db.Select(&counts, `
			SELECT COUNT(*) FROM task_queue FORCE INDEX (by_status)
			WHERE status = 'processing' AND (queue = 'limited' OR limit_key IS NOT NULL) GROUP BY queue, limit_key`)
		for _, count := range counts {
			assert.NoError(l.t, l.book.Write(ledger.Entry{Event: ledger.Crowded, Running: count}))
		}
	}
}

// enqueue returns no event if the outcome is unknown, and no ids for a batch.
// Of the ten ways, one rolls back and two commit.
func (l *load) enqueue(tasks []quern.Task, asBatch bool, way int) (ids []int64, _ ledger.Event) {
	add := func(p *producer.Producer) (err error) {
		if last := len(tasks) - 1; asBatch {
			_, err = p.EnqueueBatch(context.Background(), producer.Batch{Name: "load", OnFinish: &tasks[last]}, producer.Tasks(tasks[:last]...))
		} else {
			ids, err = p.EnqueueMany(context.Background(), tasks)
		}
		return err
	}
	if way > 2 {
		if add(l.producer) != nil {
			return nil, ""
		}
		return ids, ledger.Acknowledged
	}
	tx, err := l.db.Begin()
	if err != nil {
		return nil, ledger.RolledBack
	}
	defer tx.Rollback()
	if add(l.producer.In(tx)) != nil || way == 0 {
		return nil, ledger.RolledBack
	}
	if tx.Commit() != nil {
		return nil, ""
	}
	return ids, ledger.Acknowledged
}
