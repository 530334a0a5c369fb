// Package node is what any process that holds jobs needs: a lease, claims, batched results, and a share of the chores
// that keep the queue moving. There is no leader; every node does the chores, and they skip each other's rows.
package node

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/trouble"
	"github.com/quern-queue/quern/internal/version"
	"github.com/quern-queue/quern/internal/wake"
)

// Connections exceeds the number of a node's goroutines that use its store, so that none ever waits for another.
const Connections = 14 + handlerConnections

// Config describes a node.
type Config struct {
	// Sessions is the connector of the pool for handlers, used or not. It gives the node its id.
	Sessions *store.Sessions
	Store    *store.Store
	Log      *slog.Logger
	Lease    time.Duration
	// Queues are served in turn or, if Strict, each only while those before it have nothing ready.
	Queues []string
	Strict bool
	// Serving takes the place of Queues for a node that has no Feed, and whose queues change.
	Serving func() []string
	// Timeouts has an entry for each kind that the node can run: the timeout of a job whose row has none.
	// A node with none takes any kind.
	Timeouts map[string]time.Duration
	Slots    int
	// Restart is called, perhaps more than once, when someone has asked the process to finish its jobs and exit.
	// It may be nil.
	Restart func()
}

// Node holds jobs for one process.
type Node struct {
	Config
	ID     store.WorkerID
	self   store.Worker
	name   string // host:pid
	server store.Server
	// Trouble gets the errors of statements on Quern's tables. Once it has failed, the node's owner should finish
	// what it is running and call Close, which returns the mistake.
	Trouble *trouble.Reporter

	stop       context.CancelFunc
	background sync.WaitGroup

	leaseEnd atomic.Pointer[time.Time]
	peers    atomic.Int64 // live nodes, this one included
	settings atomic.Pointer[settingsReading]

	claiming, admitting, endingBatches sync.Mutex

	// claimStart is set from the start of a claim until its jobs are in held.
	claimStart atomic.Pointer[time.Time]

	mu        sync.Mutex
	held      map[*Job]struct{} // from the claim until the result is committed
	heldBytes int
	suspects  int                     // how many of held must run alone
	results   []result                // waiting to be recorded
	progress  map[*Job]store.Notes    // reported and not yet written
	tallies   map[string]*store.Tally // by queue; not yet added to the history

	resultsWaiting wake.Signal   // wakes the recorder
	roomMade       wake.Signal   // wakes the feed, and Close
	madeReady      wake.Signal   // tells the feed that this node has made a job pending
	woke           wake.Signal   // wakes the admitter
	batchesDone    wake.Signal   // the last job held was a batch's
	forHandlers    chan struct{} // a place for each connection that handlers may use
	due            chan string   // queues in which the feed saw a delayed job that is due
}

// Start takes a lease and starts the node's goroutines, which run until Close. It waits for a server that it cannot
// reach, for as long as ctx lasts, and returns at once on a mistake that waiting cannot mend.
func Start(ctx context.Context, config Config) (*Node, error) {
	host, _ := os.Hostname() // only a label
	n := &Node{
		Config: config,
		ID:     config.Sessions.Worker,
		self: store.Worker{
			ID:   config.Sessions.Worker,
			Host: host, PID: os.Getpid(), Version: version.String(),
			Queues: config.Queues, Kinds: append([]string{}, slices.Sorted(maps.Keys(config.Timeouts))...),
			Slots: config.Slots, Lease: config.Lease,
		},
		name:           fmt.Sprintf("%s:%d", host, os.Getpid()),
		Trouble:        trouble.NewReporter(config.Log),
		held:           map[*Job]struct{}{},
		resultsWaiting: wake.NewSignal(),
		roomMade:       wake.NewSignal(),
		madeReady:      wake.NewSignal(),
		woke:           wake.NewSignal(),
		batchesDone:    wake.NewSignal(),
		forHandlers:    make(chan struct{}, handlerConnections),
		progress:       map[*Job]store.Notes{},
		tallies:        map[string]*store.Tally{},
		due:            make(chan string, len(config.Queues)+1),
	}
	for _, kind := range n.self.Kinds {
		n.self.Timeouts = append(n.self.Timeouts, int64(config.Timeouts[kind].Seconds()))
	}
	if err := n.Trouble.Persist(ctx, "connect", n.join); err != nil {
		return nil, err
	}

	ctx, n.stop = context.WithCancel(context.WithoutCancel(ctx))
	for _, loop := range []func(context.Context){
		n.keepLease, n.watchLease, n.watchClaims, n.record, n.report, n.promote, n.admit, n.patrol, n.endBatches, n.rescue, n.endBroken, n.prune,
	} {
		n.background.Go(func() { loop(ctx) })
	}
	return n, nil
}

func (n *Node) join(ctx context.Context) (err error) {
	if n.server, err = n.Store.Check(ctx); err != nil {
		return err
	}
	return n.renew(ctx)
}

// MadeReady is sent when this node has made jobs pending. It is for a node that has no Feed.
func (n *Node) MadeReady() <-chan struct{} { return n.madeReady }

// Wake has the admitter see to the wake-ups that a sweep has found.
func (n *Node) Wake() { n.woke.Send() }

// MaxPacket is the server's max_allowed_packet.
func (n *Node) MaxPacket() int { return n.server.MaxPacket }

// Close commits the results that are left, stops the node's goroutines and ends its lease. Every job must have been
// finished. If the server is away it waits for one lease, or until ctx ends; the jobs are then left to be rescued.
func (n *Node) Close(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, n.Lease)
	defer cancel()
	for n.Held() > 0 && ctx.Err() == nil {
		select {
		case <-n.roomMade:
		case <-ctx.Done():
		case <-n.Trouble.Failed().Done():
			trouble.Sleep(ctx, trouble.RetryPause) // one more chance, since the mistake may not concern results
			cancel()
		}
	}
	n.stop()
	n.background.Wait()

	err := context.Cause(n.Trouble.Failed())
	if left := n.Held(); left > 0 {
		return errors.Join(err, fmt.Errorf("the results of %d jobs could not be recorded: the jobs will be rescued and run again", left))
	}
	ctx, cancel = context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	if retireErr := errors.Join(n.addHistory(ctx), n.Store.EndBroken(ctx, n.Sessions), n.Store.Retire(ctx, n.ID)); retireErr != nil {
		n.Log.Debug("the lease is left to run out", "error", retireErr)
	}
	return err
}
