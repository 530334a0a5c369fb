package beanstalk

import (
	"bytes"
	"cmp"
	"errors"
	"io"
	"time"

	"github.com/quern-queue/quern"
)

const jobTooBig reply = "JOB_TOO_BIG"

func (c *conn) put(r request) error {
	if r.size > int64(c.config.MaxJobSize) {
		return c.discard(r.size, jobTooBig)
	}
	c.become(&c.isProducer)
	if size := bufferedSize(int(r.size)); size > 0 {
		if c.buffered.Acquire(c.ctx, size) != nil {
			return c.discard(r.size, outOfMemory)
		}
		defer c.buffered.Release(size)
	}
	body := make([]byte, r.size+2)
	if err := c.readBody(len(body), func() error { _, err := io.ReadFull(c.in, body); return err }); err != nil {
		return err
	}
	body, ended := bytes.CutSuffix(body, []byte("\r\n"))
	switch {
	case !ended:
		return reply("EXPECTED_CRLF")
	case c.draining.Load():
		return reply("DRAINING")
	}

	c.allowTime() // the body may have been slow
	id, err := c.producer.Enqueue(c.ctx, quern.Task{Kind: c.used, Queue: c.used, Params: body, Priority: r.priority, Delay: r.delay, Timeout: r.ttr})
	if errors.Is(err, quern.ErrInvalid) { // for the server's max_allowed_packet
		return jobTooBig
	} else if err != nil {
		return err
	}
	c.mu.Lock()
	c.counts["total-jobs"]++
	c.tubes[c.used].puts++
	c.mu.Unlock()
	c.dispatcher.expect(c.used, r.delay)
	return replyf("INSERTED %d", id)
}

// discard reads past a body, and returns answer.
func (c *conn) discard(size int64, answer reply) error {
	return cmp.Or[error](c.readBody(int(size)+2, func() error { _, err := c.in.Discard(int(size) + 2); return err }), answer)
}

// readBody gives read a deadline, unless the bytes have arrived already.
func (c *conn) readBody(size int, read func() error) error {
	if c.in.Buffered() < size {
		c.readUntil(time.Now().Add(slowClient))
		defer c.readUntil(time.Time{})
	}
	if err := read(); err != nil {
		return hangUp{err}
	}
	return nil
}
