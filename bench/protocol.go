package main

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"strings"
	"time"

	"github.com/quern-queue/quern/internal/beanstalk"
	"github.com/quern-queue/quern/internal/child"
	"github.com/quern-queue/quern/internal/dsn"
)

func protocolScenario(s *servers, connections, cycles int) scenario {
	const durable, inMemory = "beanstalkd -b DIR -f0", "beanstalkd in memory"
	sc := scenario{name: fmt.Sprintf("put, reserve, delete cycles from %d connections", connections)}
	for _, server := range s.mysql {
		sc.contenders = append(sc.contenders, contender{"Quern on " + server.name, []string{durable, inMemory}, func(ctx context.Context) (figures, error) {
			return server.fresh(ctx, noOps(cycles).outcome(), func(db mysqlDatabase) (figures, error) {
				return quernCycles(ctx, db, connections, cycles)
			})
		}})
	}
	for _, name := range []string{durable, inMemory} {
		sc.contenders = append(sc.contenders, contender{name, nil, func(context.Context) (figures, error) {
			return beanstalkdCycles(name == durable, connections, cycles)
		}})
	}
	return sc
}

func quernCycles(ctx context.Context, db mysqlDatabase, connections, cycles int) (figures, error) {
	config, err := dsn.Parse(db.dsn)
	if err != nil {
		return nil, err
	}
	server, err := beanstalk.New(beanstalk.Config{MySQL: config, Log: warnings})
	if err != nil {
		return nil, err
	}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(ctx)
	served := make(chan error)
	go func() { served <- server.Serve(ctx, listener) }()
	rate, err := runCycles(listener.Addr().String(), connections, cycles)
	stop()
	return rate, errors.Join(err, <-served)
}

func beanstalkdCycles(binlog bool, connections, cycles int) (figures, error) {
	dir, err := os.MkdirTemp("", "quern-beanstalkd-")
	if err != nil {
		return nil, err
	}
	defer os.RemoveAll(dir)
	free, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return nil, err
	}
	address := free.Addr().String()
	_ = free.Close()
	args := []string{"-l", "127.0.0.1", "-p", address[len("127.0.0.1:"):]}
	if binlog {
		args = append(args, "-b", dir, "-f0")
	}
	process, err := child.Start(exec.Command(*beanstalkd, args...))
	if err != nil {
		return nil, err
	}
	rate, err := runCycles(address, connections, cycles)
	err = errors.Join(err, process.Kill())
	<-process.Exited()
	return rate, err
}

// runCycles has each connection put a job, reserve one and delete that, waiting for each reply.
func runCycles(address string, connections, cycles int) (figures, error) {
	sockets, readers := make([]net.Conn, connections), make([]*bufio.Reader, connections)
	for i := range sockets {
		var err error
		for start := time.Now(); sockets[i] == nil; time.Sleep(time.Millisecond) {
			if sockets[i], err = net.Dial("tcp", address); err != nil && time.Since(start) > 5*time.Second {
				return nil, err
			}
		}
		defer sockets[i].Close()
		readers[i] = bufio.NewReader(sockets[i])
		if _, err = sockets[i].Write([]byte("use default\r\n")); err == nil { // whose answer says that the server is up
			_, err = readers[i].ReadString('\n')
		}
		if err != nil {
			return nil, err
		}
	}
	put := "put 1024 0 60 90\r\n" + strings.Repeat("x", 90) + "\r\n"
	return spread(cycles, connections, func(i int) (err error) {
		ask := func(command, want string) (rest string) {
			if err == nil && command != "" {
				_, err = sockets[i%connections].Write([]byte(command))
			}
			if err == nil {
				rest, err = readers[i%connections].ReadString('\n')
			}
			if err == nil && !strings.HasPrefix(rest, want) {
				err = fmt.Errorf("%q got %q", command, rest)
			}
			return strings.TrimPrefix(rest, want)
		}
		ask(put, "INSERTED")
		id, _, _ := strings.Cut(ask("reserve\r\n", "RESERVED "), " ")
		ask("", "xxx")
		ask("delete "+id+"\r\n", "DELETED")
		return err
	})
}
