package beanstalk

import (
	"bufio"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"time"

	"github.com/quern-queue/quern"
)

// hangUp is an error after which the connection is closed without a reply.
type hangUp struct{ error }

var errQuit = hangUp{io.EOF}

// conn is one client.
type conn struct {
	*Server
	socket net.Conn
	in     *bufio.Reader
	// ctx is for the present command's statements. It outlasts the server's, so that a command under way finishes.
	ctx      context.Context
	cancel   context.CancelFunc
	stopping <-chan struct{}

	used                 string
	watched              []string
	isProducer, isWorker bool
	held                 map[int64]*reservation // guarded by the server's mu, as soonest is
	soonest              *reservation           // of those, the one that ends first; nil if that is not known
}

func newConn(s *Server, socket net.Conn) *conn {
	return &conn{
		Server: s, socket: socket, in: bufio.NewReaderSize(socket, smallBody), held: map[int64]*reservation{},
		ctx: context.Background(), cancel: func() {},
	}
}

func (c *conn) serve(ctx context.Context) {
	c.stopping = ctx.Done()
	c.used, c.watched = quern.DefaultQueue, []string{quern.DefaultQueue}
	c.mu.Lock()
	c.counts["total-connections"]++
	c.presence(1)
	c.mu.Unlock()
	defer c.leave()
	defer context.AfterFunc(ctx, func() {
		c.interruptRead()
		c.limitWrite()
	})()

	for ctx.Err() == nil {
		err := c.next()
		if answer, ok := errors.AsType[reply](err); ok {
			err = c.send(string(answer))
		} else if err != nil && !errors.As(err, new(hangUp)) {
			c.node.Trouble.Check(ctx, "answer a command", err)
			err = c.send(string(internalError))
		}
		if err != nil {
			return
		}
	}
}

func (c *conn) interruptRead() { _ = c.socket.SetReadDeadline(time.Unix(1, 0)) } // which fails only if it is closed

// readUntil sets the deadline for reads, unless the server is stopping.
func (c *conn) readUntil(deadline time.Time) {
	_ = c.socket.SetReadDeadline(deadline)
	if c.isStopping() {
		c.interruptRead()
	}
}

func (c *conn) isStopping() bool {
	select {
	case <-c.stopping:
		return true
	default:
		return false
	}
}

// limitWrite gives a reply the time to be taken, which is short once the server is stopping.
func (c *conn) limitWrite() {
	_ = c.socket.SetWriteDeadline(time.Now().Add(slowClient)) // the write tells if it is closed
	if c.isStopping() {
		_ = c.socket.SetWriteDeadline(time.Now().Add(time.Second))
	}
}

// leave makes the connection's jobs ready again.
func (c *conn) leave() {
	c.mu.Lock()
	for _, r := range c.held {
		c.takeBack(r, false)
	}
	c.presence(-1)
	c.mu.Unlock()
	c.cancel()
	_ = c.socket.Close()
}

// presence counts the connection in, or out. The caller holds mu.
func (c *conn) presence(n int) {
	c.counts["current-connections"] += int64(n)
	if c.isProducer {
		c.counts["current-producers"] += int64(n)
	}
	if c.isWorker {
		c.counts["current-workers"] += int64(n)
	}
	c.tubes[c.used].using += n
	for _, name := range c.watched {
		c.countWatch(name, n)
	}
}

// become marks the connection as a producer or a worker.
func (c *conn) become(role *bool) {
	if !*role {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.presence(-1)
		*role = true
		c.presence(1)
	}
}

// next runs one command. If it returns nil the command has sent its reply.
func (c *conn) next() error {
	line, err := c.readLine()
	if err != nil {
		return err
	}
	r, err := parse(line)
	if err != nil {
		return err
	}
	c.allowTime()
	c.mu.Lock()
	c.counts[r.name()]++
	handingBack := c.handingBack
	c.mu.Unlock()
	// A client that has closed one connection expects the next to find its jobs.
	if handingBack != nil {
		<-handingBack
	}
	return r.run(c, r)
}

// allowTime gives c.ctx about slowDatabase from now. The commands of one moment share a context, and its timer.
func (c *conn) allowTime() {
	if deadline, _ := c.ctx.Deadline(); time.Until(deadline) < slowDatabase-slowDatabase/20 {
		c.cancel()
		c.ctx, c.cancel = context.WithTimeout(context.Background(), slowDatabase)
	}
}

// readLine returns the next line without its CRLF. A bare LF does not end one.
func (c *conn) readLine() (string, error) {
	var line []byte
	for length, last := 0, byte(0); ; {
		piece, err := c.in.ReadSlice('\n')
		if err != nil && !errors.Is(err, bufio.ErrBufferFull) {
			return "", hangUp{err}
		}
		if length == 0 && httpLine.Match(piece[:min(len(piece), 10)]) {
			return "", hangUp{errors.New("it speaks HTTP")}
		}
		if length += len(piece); length <= maxLine {
			line = append(line, piece...)
		}
		if bytes.HasSuffix(piece, []byte("\r\n")) || last == '\r' && string(piece) == "\n" {
			if length > maxLine {
				return "", badFormat
			}
			return string(line[:length-2]), nil
		}
		last = piece[len(piece)-1]
	}
}

// send writes a line, and then any body.
func (c *conn) send(line string, body ...[]byte) error {
	pieces := net.Buffers{[]byte(line + "\r\n")}
	for _, b := range body {
		pieces = append(pieces, b, []byte("\r\n"))
	}
	c.limitWrite()
	if _, err := pieces.WriteTo(c.socket); err != nil {
		return hangUp{err}
	}
	return nil
}

func (c *conn) sendJob(word string, id int64, body []byte) error {
	return c.send(fmt.Sprintf("%s %d %d", word, id, len(body)), body)
}

func replyf(format string, args ...any) reply { return reply(fmt.Sprintf(format, args...)) }

func (c *conn) quit(request) error { return errQuit }
