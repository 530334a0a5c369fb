package beanstalk

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
)

// maxIdleTubes is how many tubes that no connection uses or watches may keep their counters.
const maxIdleTubes = 10_000

// tube is what this process knows of one. It is guarded by the server's mu.
type tube struct {
	using, watching int
	workers         int // that watch it
	tubeCounters
	order int64 // in which the tubes came to be
}

// tubeCounters go when a tube ceases to exist: when it has no jobs, and no connection uses or watches it.
type tubeCounters struct {
	puts, deletes, pauses int64
	pause                 time.Duration
}

func (t *tube) idle() bool { return t.using+t.watching == 0 }

// tube returns the named one, which it adds if need be. The caller holds mu.
func (s *Server) tube(name string) *tube {
	if s.tubes[name] == nil {
		if s.tubesMade++; s.tubesMade%maxIdleTubes == 0 {
			maps.DeleteFunc(s.tubes, func(name string, t *tube) bool { return t.idle() && name != quern.DefaultQueue })
		}
		s.tubes[name] = &tube{order: s.tubesMade}
	}
	return s.tubes[name]
}

// exists reports whether a tube does, and forgets its counters if not.
func (c *conn) exists(name string) (bool, error) {
	c.mu.Lock()
	t := c.tubes[name]
	referred := name == quern.DefaultQueue || t != nil && !t.idle()
	c.mu.Unlock()
	if referred {
		return true, nil
	}
	if jobs, err := c.first(name, 1, visible...); err != nil || len(jobs) > 0 {
		return true, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if t = c.tubes[name]; t != nil && t.idle() {
		delete(c.tubes, name)
	}
	return false, nil
}

// refer calls count with mu held, to count the connection in on a tube.
func (c *conn) refer(name string, count func()) {
	c.mu.Lock()
	t := c.tubes[name]
	if t != nil && t.idle() && t.tubeCounters != (tubeCounters{}) {
		c.mu.Unlock()
		_, _ = c.exists(name) // in an outage the counters just live on
		c.mu.Lock()
	}
	defer c.mu.Unlock()
	count()
}

// countWatch is called with mu held.
func (c *conn) countWatch(name string, n int) {
	t := c.tube(name)
	t.watching, c.watches = t.watching+n, c.watches+n
	if c.isWorker {
		t.workers += n
	}
}

// served returns the tubes that are watched by connections that reserve.
func (s *Server) served() []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	names := []string{}
	for name, t := range s.tubes {
		if t.workers > 0 && len(names) < maxWatched {
			names = append(names, name)
		}
	}
	slices.Sort(names)
	return names
}

func (c *conn) use(r request) error {
	c.refer(r.tube, func() {
		c.tube(r.tube).using++
		c.tubes[c.used].using--
		c.used = r.tube
	})
	return c.listTubeUsed(r)
}

func (c *conn) listTubeUsed(request) error { return reply("USING " + c.used) }

func (c *conn) watch(r request) (err error) {
	if !slices.Contains(c.watched, r.tube) {
		c.refer(r.tube, func() {
			if len(c.watched) >= maxWatched || c.watches >= maxWatches {
				err = outOfMemory
				return
			}
			c.watched = append(c.watched, r.tube)
			c.countWatch(r.tube, 1)
		})
	}
	return cmp.Or[error](err, replyf("WATCHING %d", len(c.watched)))
}

func (c *conn) ignore(r request) error {
	if i, last := slices.Index(c.watched, r.tube), len(c.watched)-1; i >= 0 {
		if last == 0 {
			return reply("NOT_IGNORED")
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.countWatch(r.tube, -1)
		c.watched[i], c.watched = c.watched[last], c.watched[:last] // which leaves the order that beanstalkd lists
	}
	return replyf("WATCHING %d", len(c.watched))
}

func (c *conn) pauseTube(r request) error {
	if exists, err := c.exists(r.tube); err != nil || !exists {
		return cmp.Or[error](err, notFound)
	}
	if err := c.store.ChangeQueue(c.ctx, r.tube, store.QueueChange{Paused: new(r.delay > 0), PauseFor: r.delay}); err != nil {
		return err
	}
	c.node.SettingsChanged()
	c.dispatcher.expect(r.tube, 0)
	c.mu.Lock()
	defer c.mu.Unlock()
	t := c.tube(r.tube)
	t.pauses, t.pause = t.pauses+1, r.delay
	return reply("PAUSED")
}

// allTubes returns the tubes that exist, the oldest first, and the heads of those that have jobs.
func (c *conn) allTubes() (names []string, _ []store.Head, _ error) {
	heads, err := c.store.Heads(c.ctx, nil, visible...)
	heads = slices.DeleteFunc(heads, func(h store.Head) bool { return !isTube(h.Queue) })
	order := map[string]int64{quern.DefaultQueue: 0}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, head := range heads {
		if order[head.Queue] = 1; c.tubes[head.Queue] != nil {
			order[head.Queue] = c.tubes[head.Queue].order
		}
	}
	for name, t := range c.tubes {
		if !t.idle() {
			order[name] = t.order
		}
	}
	return slices.SortedFunc(maps.Keys(order), func(a, b string) int { return cmp.Or(cmp.Compare(order[a], order[b]), cmp.Compare(a, b)) }), heads, err
}

func (c *conn) listTubes(request) error {
	names, _, err := c.allTubes()
	if err != nil {
		return err
	}
	return c.sendList(names)
}

func (c *conn) listTubesWatched(request) error { return c.sendList(c.watched) }

func (c *conn) sendList(names []string) error {
	document := newDocument()
	for _, name := range names {
		document = fmt.Appendf(document, "- %s\n", name)
	}
	return c.sendDocument(document)
}
