// Package beanstalk serves the beanstalkd protocol. A tube is a queue, and a job a row of task_queue.
//
// Each connection has a goroutine that runs its commands in order. Puts go through a producer and results through the
// node, so both share commits. One dispatcher claims jobs for all the connections that are in a reserve.
package beanstalk

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"sync"
	"sync/atomic"
	"time"

	"github.com/go-sql-driver/mysql"
	"golang.org/x/sync/semaphore"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/node"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/trouble"
	"github.com/quern-queue/quern/producer"
)

// Defaults, and the bounds that keep the server's memory in check.
const (
	DefaultMaxJobSize     = 65_535
	DefaultMaxConnections = 10_000

	maxWatched      = 1000    // tubes, by one connection
	maxWatches      = 200_000 // by all together
	maxReservations = 100_000
	// maxBuffered is for the bodies that are on their way in or out, but for those of up to smallBody.
	maxBuffered = 64 << 20
	smallBody   = 4 << 10
	// slowClient is how long a body may take to arrive, and a reply to be taken.
	slowClient = 30 * time.Second

	// commandConnections are for puts and for what commands read, so that the node's own are never taken.
	commandConnections = 8
	// slowDatabase is how long a command waits for the database before it answers INTERNAL_ERROR.
	slowDatabase = 10 * time.Second
)

// Config describes a server. What is zero has its default.
type Config struct {
	MySQL          *mysql.Config
	Log            *slog.Logger
	Lease          time.Duration
	MaxJobSize     int
	MaxConnections int
}

// Server is one process's share of the protocol.
type Server struct {
	config     Config
	node       *node.Node
	store      *store.Store
	producer   *producer.Producer
	dispatcher *dispatcher
	buffered   *semaphore.Weighted
	id         string
	started    time.Time
	draining   atomic.Bool

	mu           sync.Mutex
	tubes        map[string]*tube
	watches      int
	tubesMade    int64
	reservations map[int64]*reservation
	handingBack  <-chan struct{}  // closed once the last job taken from a connection is ready again, or after a moment
	counts       map[string]int64 // what stats reports of this process
}

// New returns a server. It checks the config but does not connect yet.
func New(config Config) (_ *Server, err error) {
	if config.Lease, err = node.ResolveLease(config.Lease); err != nil {
		return nil, err
	}
	config.MaxJobSize, config.MaxConnections = cmp.Or(config.MaxJobSize, DefaultMaxJobSize), cmp.Or(config.MaxConnections, DefaultMaxConnections)
	return &Server{
		config: config, buffered: semaphore.NewWeighted(maxBuffered), id: rand.Text()[:16], started: time.Now(),
		tubes: map[string]*tube{quern.DefaultQueue: {}}, reservations: map[int64]*reservation{}, counts: map[string]int64{},
	}, nil
}

// Drain makes the server answer every further put with DRAINING.
func (s *Server) Drain() { s.draining.Store(true) }

// Serve answers connections until ctx ends. Then it lets the commands under way finish, closes the connections, makes
// their jobs ready again and returns nil. It waits for a database that is away, and returns an error for what waiting
// cannot mend. It closes listener.
func (s *Server) Serve(ctx context.Context, listener net.Listener) error {
	defer listener.Close()
	own, err := store.Open(s.config.MySQL, node.Connections, s.config.Lease, s.config.Log)
	if err != nil {
		return err
	}
	defer own.Close()
	if s.store, err = store.Open(s.config.MySQL, commandConnections, s.config.Lease, s.config.Log); err != nil {
		return err
	}
	defer s.store.Close()
	s.producer = producer.New(s.store.DB())
	s.node, err = node.Start(ctx, node.Config{
		Sessions: &store.Sessions{Worker: store.NewWorkerID()}, Store: own, Log: s.config.Log, Lease: s.config.Lease,
		Serving: s.served, Slots: maxReservations,
	})
	if err != nil {
		if ctx.Err() != nil {
			return nil
		}
		return err
	}
	ctx, stop := context.WithCancel(ctx)
	defer stop()
	defer context.AfterFunc(s.node.Trouble.Failed(), stop)()
	defer context.AfterFunc(ctx, func() { _ = listener.Close() })()

	s.dispatcher = newDispatcher(s)
	dispatching, stopDispatching := context.WithCancel(context.WithoutCancel(ctx))
	var dispatcher sync.WaitGroup
	dispatcher.Go(func() { s.dispatcher.run(dispatching) })
	s.config.Log.Info("serving the beanstalkd protocol", "address", listener.Addr().String())
	s.accept(ctx, listener)
	s.config.Log.Info("stopping", "jobs_to_hand_back", s.node.Held())
	stopDispatching()
	dispatcher.Wait()
	return s.node.Close(context.WithoutCancel(ctx))
}

// accept returns once ctx has ended and every connection has closed.
func (s *Server) accept(ctx context.Context, listener net.Listener) {
	var conns sync.WaitGroup
	defer conns.Wait()
	places := semaphore.NewWeighted(int64(s.config.MaxConnections))
	for warned := (time.Time{}); ctx.Err() == nil; {
		socket, err := listener.Accept()
		if err == nil && !places.TryAcquire(1) {
			err = errors.Join(fmt.Errorf("there are %d already: raise --max-connections", s.config.MaxConnections), socket.Close())
		} else if err != nil {
			trouble.Sleep(ctx, 50*time.Millisecond) // out of file descriptors, most likely
		}
		if err == nil {
			conns.Go(func() {
				defer places.Release(1)
				newConn(s, socket).serve(ctx)
			})
		} else if ctx.Err() == nil && time.Since(warned) > 10*time.Second {
			s.config.Log.Warn("a connection was refused", "error", err)
			warned = time.Now()
		}
	}
}

// bufferedSize is what a body counts for against maxBuffered.
func bufferedSize(bytes int) int64 {
	if bytes <= smallBody {
		return 0
	}
	return int64(min(bytes, maxBuffered))
}
