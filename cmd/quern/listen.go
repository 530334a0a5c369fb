package main

import (
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"strings"
	"syscall"

	"github.com/quern-queue/quern/cli"
)

// listen takes HOST:PORT, or unix:PATH.
func listen(address string) (net.Listener, error) {
	path, isUnix := strings.CutPrefix(address, "unix:")
	if !isUnix {
		if _, _, err := net.SplitHostPort(address); err != nil {
			return nil, cli.Misuse(fmt.Errorf("%q is not an address: write it as 127.0.0.1:PORT, or as unix:/run/quern.sock", address))
		}
		return net.Listen("tcp", address)
	}
	// A process that was killed has left its socket behind.
	if info, err := os.Lstat(path); err == nil && info.Mode().Type() == fs.ModeSocket {
		if other, err := net.Dial("unix", path); err == nil {
			_ = other.Close()
		} else if errors.Is(err, syscall.ECONNREFUSED) {
			_ = os.Remove(path) // or Listen says why not
		}
	}
	return net.Listen("unix", path)
}

// isLocal reports whether only this machine can reach a listener.
func isLocal(listener net.Listener) bool {
	address, isTCP := listener.Addr().(*net.TCPAddr)
	return !isTCP || address.IP.IsLoopback()
}
