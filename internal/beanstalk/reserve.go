package beanstalk

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"os"
	"time"

	"github.com/quern-queue/quern/internal/node"
	"github.com/quern-queue/quern/internal/store"
)

// safetyMargin is the last part of a reservation, in which a reserve that would wait gets DEADLINE_SOON.
const safetyMargin = time.Second

func (c *conn) reserve(r request) error {
	c.become(&c.isWorker)
	if c.node.Held() >= maxReservations {
		return outOfMemory
	}
	const never = 200 * 365 * 24 * time.Hour
	until, otherwise := time.Now().Add(never), reply("TIMED_OUT")
	if r.timeout >= 0 {
		until = time.Now().Add(r.timeout)
	}
	if deadline, holds := c.firstDeadline(); holds && !deadline.Add(-safetyMargin).After(until) {
		until, otherwise = deadline.Add(-safetyMargin), "DEADLINE_SOON"
	}

	w := c.dispatcher.enter(c.watched, !until.After(time.Now()))
	job, gone := c.await(w, until)
	switch {
	case job != nil:
		return c.deliver(job)
	case c.isStopping():
		return errQuit
	case !w.looked:
		return internalError // an outage must not look like an empty tube
	case gone:
		return reply("TIMED_OUT")
	}
	return otherwise
}

// await returns the dispatcher's answer, having asked it to give up at until, or once the client can send no more.
func (c *conn) await(w *waiter, until time.Time) (job *node.Job, gone bool) {
	// Most reserves are answered at once, and need nobody to watch the socket.
	timer := time.NewTimer(min(time.Until(until), 20*time.Millisecond))
	defer timer.Stop()
	select {
	case job := <-w.answer:
		return job, false
	case <-timer.C:
	}
	if timer.Reset(time.Until(until)); time.Now().Before(until) {
		ended, stop := c.watchForEnd()
		defer stop()
		select {
		case job := <-w.answer:
			return job, false
		case <-timer.C:
		case <-ended:
			gone = true
		case <-c.stopping:
			gone = true
		}
	}
	c.dispatcher.giveUp(w)
	return <-w.answer, gone
}

// watchForEnd reads ahead, as far as the buffer goes, to tell when the client has closed its half of the connection.
func (c *conn) watchForEnd() (_ <-chan struct{}, stop func()) {
	ended, returned := make(chan struct{}), make(chan struct{})
	go func() {
		defer close(returned)
		var err error
		for err == nil {
			_, err = c.in.Peek(c.in.Buffered() + 1)
		}
		if !errors.Is(err, bufio.ErrBufferFull) && !errors.Is(err, os.ErrDeadlineExceeded) {
			close(ended)
		}
	}()
	return ended, func() {
		c.interruptRead()
		<-returned
		c.readUntil(time.Time{})
	}
}

// deliver sends a job that was claimed with acceptBody.
func (c *conn) deliver(job *node.Job) error {
	defer c.buffered.Release(bufferedSize(job.ParamsBytes))
	body := job.Params
	job.Params = nil
	c.hold(job)
	return c.sendJob("RESERVED", job.ID, body)
}

// acceptBody lets a claim take a job if there is room for its body. It counts what it has taken in *taken.
func (s *Server) acceptBody(taken *int64) func(rescues, bytes int) bool {
	return func(_, bytes int) bool {
		size := bufferedSize(bytes)
		if size > 0 && !s.buffered.TryAcquire(size) {
			return false
		}
		*taken += size
		return true
	}
}

// claim makes a claim whose jobs must each be passed to deliver.
func (s *Server) claim(ctx context.Context, request store.ClaimRequest) ([]*node.Job, store.Batch, error) {
	if !s.node.Leased(time.Now()) {
		return nil, store.Batch{}, node.ErrLeaseLost
	}
	var taken int64
	request.Accept = s.acceptBody(&taken)
	jobs, batch, err := s.node.Claim(ctx, request)
	if err != nil {
		s.buffered.Release(taken)
	}
	return jobs, batch, err
}

func (c *conn) reserveJob(r request) error {
	if _, err := c.job(r.id, noBody); err != nil {
		return err
	}
	if c.node.Held() >= maxReservations {
		return outOfMemory
	}
	jobs, _, err := c.claim(c.ctx, store.ClaimRequest{JobID: r.id})
	if errors.Is(err, store.ErrNotAccepted) {
		return outOfMemory
	} else if err != nil || len(jobs) == 0 {
		return cmp.Or[error](err, notFound)
	}
	c.become(&c.isWorker)
	return c.deliver(jobs[0])
}
