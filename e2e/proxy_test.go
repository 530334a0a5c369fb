package e2e_test

import (
	"bytes"
	"io"
	"net"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-sql-driver/mysql"
	"github.com/stretchr/testify/require"
)

// proxy stands between Quern and a server, on loopback, and breaks connections in the ways that networks do.
// Unlike a general one it can pick the moment, by the statement that is passing.
type proxy struct {
	listener net.Listener
	upstream atomic.Pointer[mysql.Config]
	delay    atomic.Int64 // added to each request, in nanoseconds

	mu    sync.Mutex
	links map[*link]struct{}
	traps []*trap
}

type link struct {
	client, server net.Conn
	silent         atomic.Bool // everything is dropped, and neither end is told
	loseReply      atomic.Bool
	history        []byte // the requests of the current transaction
}

// trap cuts the next connection that sends a request with on, in a transaction that has sent after.
type trap struct {
	on, after string
	delivered bool // the server gets the request, and only its reply is lost
	silent    bool // the connection is not cut, but stays silent for good
	sprung    chan struct{}
}

// throughProxy makes the site's processes reach server through a new proxy.
func (s *site) throughProxy(server string) *proxy {
	config, err := mysql.ParseDSN(server)
	require.NoError(s.t, err)
	p := &proxy{links: map[*link]struct{}{}}
	p.upstream.Store(config.Clone())
	p.listener, err = net.Listen("tcp", "127.0.0.1:0")
	require.NoError(s.t, err)
	config.Net, config.Addr = "tcp", p.listener.Addr().String()
	s.dsn = config.FormatDSN()
	p.serve(s.t)
	return p
}

func (p *proxy) serve(t *testing.T) {
	var accepting, copying sync.WaitGroup
	t.Cleanup(func() {
		_ = p.listener.Close()
		accepting.Wait()
		p.each((*link).cut)
		copying.Wait()
	})
	accepting.Go(func() {
		for {
			client, err := p.listener.Accept()
			if err != nil {
				return
			}
			upstream := p.upstream.Load()
			server, err := net.Dial(upstream.Net, upstream.Addr)
			if err != nil {
				_ = client.Close()
				continue
			}
			l := &link{client: client, server: server}
			p.mu.Lock()
			p.links[l] = struct{}{}
			p.mu.Unlock()
			copying.Go(func() { p.pump(l, server, client, func(data []byte) bool { return p.request(l, data) }) })
			copying.Go(func() { p.pump(l, client, server, func([]byte) bool { return !l.loseReply.Load() }) })
		}
	})
}

func (p *proxy) pump(l *link, to io.Writer, from io.Reader, pass func([]byte) bool) {
	buffer := make([]byte, 64<<10)
	for {
		n, err := from.Read(buffer)
		if l.silent.Load() {
			if err != nil {
				return // the other end waits until someone cuts the link
			}
			continue
		}
		if err != nil {
			break
		}
		if !pass(buffer[:n]) {
			if l.silent.Load() {
				continue
			}
			break
		}
		if _, err := to.Write(buffer[:n]); err != nil {
			break
		}
	}
	l.cut()
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.links, l)
}

func (p *proxy) request(l *link, data []byte) (pass bool) {
	time.Sleep(time.Duration(p.delay.Load()))
	if bytes.HasSuffix(data, []byte("START TRANSACTION")) || len(l.history) > 1<<20 {
		l.history = l.history[:0]
	}
	l.history = append(l.history, data...)
	p.mu.Lock()
	defer p.mu.Unlock()
	for i, t := range p.traps {
		if bytes.Contains(data, []byte(t.on)) && bytes.Contains(l.history, []byte(t.after)) {
			p.traps = append(p.traps[:i], p.traps[i+1:]...)
			close(t.sprung)
			l.loseReply.Store(true)
			l.silent.Store(t.silent)
			return t.delivered
		}
	}
	return true
}

// set returns a channel that is closed when the trap has sprung.
func (p *proxy) set(t trap) <-chan struct{} {
	t.sprung = make(chan struct{})
	p.mu.Lock()
	defer p.mu.Unlock()
	p.traps = append(p.traps, &t)
	return t.sprung
}

func (p *proxy) each(do func(*link)) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for l := range p.links {
		do(l)
	}
}

func (l *link) cut() {
	_ = l.client.Close()
	_ = l.server.Close()
}
