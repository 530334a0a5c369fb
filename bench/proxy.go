package main

import (
	"io"
	"net"
	"sync"
	"time"

	"github.com/quern-queue/quern/internal/dsn"
)

// delayRequests returns a DSN, on loopback, through which each round trip to server takes longer by delay.
// stop waits until the clients have closed their connections.
func delayRequests(server string, delay time.Duration) (_ string, stop func(), _ error) {
	config, err := dsn.Parse(server)
	if err != nil {
		return "", nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", nil, err
	}
	network, address := config.Net, config.Addr
	var relays sync.WaitGroup
	relays.Go(func() {
		for {
			client, err := listener.Accept()
			if err != nil {
				return
			}
			relays.Go(func() {
				defer client.Close()
				if upstream, err := net.Dial(network, address); err == nil { // or the client sees its connection close
					relay(client, upstream, delay)
				}
			})
		}
	})
	config.Net, config.Addr = "tcp", listener.Addr().String()
	return config.FormatDSN(), func() { _ = listener.Close(); relays.Wait() }, nil
}

// relay holds each piece of a request for delay, counted from its own arrival, as a long wire does.
func relay(client, upstream net.Conn, delay time.Duration) {
	type piece struct {
		bytes []byte
		due   time.Time
	}
	pieces := make(chan piece, 1024)
	var both sync.WaitGroup
	defer both.Wait()
	both.Go(func() { _, _ = io.Copy(client, upstream) })
	both.Go(func() {
		defer upstream.Close()
		for p := range pieces {
			time.Sleep(time.Until(p.due))
			_, _ = upstream.Write(p.bytes) // the client finds out by getting no reply
		}
	})
	defer close(pieces)
	for buffer := make([]byte, 64<<10); ; {
		n, err := client.Read(buffer)
		if err != nil {
			return
		}
		pieces <- piece{append([]byte(nil), buffer[:n]...), time.Now().Add(delay)}
	}
}
