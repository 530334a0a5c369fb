package beanstalk

import (
	"cmp"
	"context"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/node"
	"github.com/quern-queue/quern/internal/store"
)

// reservation is a job that a connection holds. Whoever takes it out of the server's map finishes the job.
type reservation struct {
	*node.Job
	owner    *conn
	since    time.Time
	deadline time.Time
	timer    *time.Timer
	unwatch  func() bool
}

func timeToRun(job *quern.Job) time.Duration { return cmp.Or(job.Timeout, quern.DefaultTimeout) }

func (c *conn) hold(job *node.Job) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if stale := c.reservations[job.ID]; stale != nil { // someone has reset the job, and the node has not noticed yet
		c.takeBack(stale, false)
	}
	ttr := timeToRun(&job.Job)
	r := &reservation{Job: job, owner: c, since: time.Now(), deadline: time.Now().Add(ttr)}
	c.reservations[job.ID], c.held[job.ID] = r, r
	if c.soonest != nil {
		c.consider(r)
	}
	end := func(timedOut bool) func() {
		return func() {
			c.mu.Lock()
			defer c.mu.Unlock()
			if c.reservations[job.ID] == r && (!timedOut || !time.Now().Before(r.deadline)) {
				c.takeBack(r, timedOut)
			}
		}
	}
	r.timer, r.unwatch = time.AfterFunc(ttr, end(true)), context.AfterFunc(job.Context, end(false))
}

// remove is called with mu held.
func (s *Server) remove(r *reservation) {
	delete(s.reservations, r.ID)
	delete(r.owner.held, r.ID)
	r.reconsider()
	r.timer.Stop()
	r.unwatch()
}

// takeBack makes a job ready again without its client's asking. The caller holds mu.
func (s *Server) takeBack(r *reservation, timedOut bool) {
	s.remove(r)
	result := store.Result{Status: quern.Pending, Duration: time.Since(r.since)}
	if timedOut {
		result.Events.Timeouts = 1
		s.counts["job-timeouts"]++
	}
	moment, done := context.WithTimeout(context.Background(), 250*time.Millisecond)
	s.handingBack = moment.Done()
	s.node.FinishAndTell(r.Job, result, func(bool) { done() })
}

func (c *conn) firstDeadline() (_ time.Time, holds bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.soonest == nil {
		for _, r := range c.held {
			c.consider(r)
		}
	}
	if c.soonest == nil {
		return time.Time{}, false
	}
	return c.soonest.deadline, true
}

// consider makes r the connection's soonest if none ends before it. The caller holds mu.
func (c *conn) consider(r *reservation) {
	if c.soonest == nil || r.deadline.Before(c.soonest.deadline) {
		c.soonest = r
	}
}

// reconsider is for a reservation that has ended, or will end later. The caller holds mu.
func (r *reservation) reconsider() {
	if r.owner.soonest == r {
		r.owner.soonest = nil
	}
}

// finish commits the result of a job that the connection holds, and returns its tube, or else notFound.
func (c *conn) finish(id int64, result store.Result) (tube string, _ error) {
	c.mu.Lock()
	r := c.held[id]
	if r != nil {
		c.remove(r)
	}
	c.mu.Unlock()
	if r == nil {
		return "", notFound
	}
	recorded := make(chan bool, 1)
	result.Survived, result.Duration = true, time.Since(r.since)
	c.node.FinishAndTell(r.Job, result, func(owned bool) { recorded <- owned })
	select {
	case owned := <-recorded:
		if owned {
			return r.Queue, nil
		}
	case <-c.ctx.Done():
		return "", c.ctx.Err() // the node goes on trying
	}
	// Either the job was taken away, or the result was committed once before and the reply lost.
	rows, err := c.store.Jobs(c.ctx, []int64{id}, noBody)
	if err != nil || len(rows) == 0 || rows[0].Status != result.Status || uint32(rows[0].Claims) != r.Claim.Number ||
		result.Priority != nil && rows[0].Priority != *result.Priority {
		return "", cmp.Or[error](err, notFound)
	}
	return r.Queue, nil
}

func (c *conn) release(r request) error {
	result := store.Result{Status: quern.Pending, Delay: r.delay, Priority: &r.priority}
	if result.Events.Releases = 1; r.delay > 0 {
		result.Status = quern.Delayed
	}
	tube, err := c.finish(r.id, result)
	if err != nil {
		return err
	}
	c.dispatcher.expect(tube, r.delay)
	return reply("RELEASED")
}

func (c *conn) bury(r request) error {
	result := store.Result{Status: quern.Buried, Priority: &r.priority}
	result.Events.Buries = 1
	_, err := c.finish(r.id, result)
	return cmp.Or[error](err, reply("BURIED"))
}

func (c *conn) touch(request request) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.held[request.id]
	if r == nil {
		return notFound
	}
	ttr := timeToRun(&r.Job.Job)
	r.deadline = time.Now().Add(ttr)
	r.reconsider()
	r.timer.Reset(ttr)
	c.node.Report(r.Job, nil)
	return reply("TOUCHED")
}
