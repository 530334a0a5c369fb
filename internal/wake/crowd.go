package wake

import "time"

const (
	// few is the size of crowd below which nobody waits for anybody.
	few = 4
	// plenty is the size from which a commit costs little for each.
	plenty = 64
	// longestWait is about what missing a durable commit costs.
	longestWait = 2 * time.Millisecond
	// memory is how long a crowd is expected back.
	memory = 100 * time.Millisecond
)

// Crowd keeps the first of many callers from taking a commit for itself.
//
// Callers that shared one commit come back for the next at nearly the same time. If the first of them started it at
// once, commits would carry one and then all the others by turns, and half of them would be wasted.
//
// The zero value expects nobody. One goroutine at a time may use it.
type Crowd struct {
	expected int
	servedAt time.Time
}

// Expected reports whether Gather may wait.
func (c *Crowd) Expected() bool { return c.expected >= few && time.Since(c.servedAt) < memory }

// Gather waits a moment, until as many are waiting as the last commits carried.
// arrived must be sent whenever their number has grown.
func (c *Crowd) Gather(waiting func() int, arrived Signal) {
	if !c.Expected() {
		return
	}
	for timeout := time.After(longestWait); waiting() < c.expected; {
		select {
		case <-arrived:
		case <-timeout:
			return
		}
	}
}

// Served notes that a commit carries n.
func (c *Crowd) Served(n int) {
	c.expected, c.servedAt = min(max(n, c.expected/2), plenty), time.Now()
}
