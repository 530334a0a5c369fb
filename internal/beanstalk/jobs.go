package beanstalk

import (
	"cmp"
	"errors"
	"slices"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/trouble"
)

// states gives the protocol's word for each status that it can see. Completed and cancelled jobs are gone.
var states = map[quern.Status]string{
	quern.Pending: "ready", quern.Processing: "reserved", quern.Delayed: "delayed", quern.Blocked: "delayed",
	quern.Buried: "buried", quern.Failed: "buried",
}

var (
	buried     = []quern.Status{quern.Buried, quern.Failed}
	unreserved = []quern.Status{quern.Pending, quern.Delayed, quern.Blocked, quern.Buried, quern.Failed}
	visible    = append([]quern.Status{quern.Processing}, unreserved...)
)

// How much of a job's body to read.
const (
	wholeBody = 0
	noBody    = 1
)

// job returns a job that the protocol can see, or notFound.
func (c *conn) job(id int64, body int) (*store.JobRow, error) {
	c.dispatcher.settle()
	rows, err := c.store.Jobs(c.ctx, []int64{id}, body)
	if err != nil || len(rows) == 0 || states[rows[0].Status] == "" || !isTube(rows[0].Queue) {
		return nil, cmp.Or[error](err, notFound)
	}
	return &rows[0], nil
}

// operate changes those of the jobs that have one of the statuses, waiting for any that are locked, and counts them.
func (c *conn) operate(op *store.Operation, ids []int64, statuses []quern.Status) (count int, _ error) {
	for len(ids) > 0 {
		changed, locked, err := c.store.Operate(c.ctx, op, ids, store.Search{Statuses: statuses}, nil)
		if count, ids = count+len(changed), locked; err != nil || len(ids) > 0 && !trouble.Sleep(c.ctx, 5*time.Millisecond) {
			return count, cmp.Or(err, c.ctx.Err())
		}
	}
	return count, nil
}

// delete completes a job that the connection holds, and cancels any other that is not reserved.
func (c *conn) delete(r request) error {
	name, err := c.finish(r.id, store.Result{Status: quern.Completed})
	if errors.Is(err, notFound) {
		name, err = c.operateOn(&store.Cancel, r.id, unreserved)
	}
	if err != nil {
		return err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.tube(name).deletes++
	return reply("DELETED")
}

// operateOn changes one job and returns its tube, or else notFound.
func (c *conn) operateOn(op *store.Operation, id int64, statuses []quern.Status) (tube string, _ error) {
	job, err := c.job(id, noBody)
	if err != nil {
		return "", err
	}
	if n, err := c.operate(op, []int64{id}, statuses); err != nil || n == 0 {
		return "", cmp.Or[error](err, notFound)
	}
	c.node.Wake()
	return job.Queue, nil
}

func (c *conn) kickJob(r request) error {
	tube, err := c.operateOn(&store.Kick, r.id, store.Kick.From)
	if err != nil {
		return err
	}
	c.dispatcher.expect(tube, 0)
	return reply("KICKED")
}

// kick moves buried jobs if there are any, and otherwise delayed ones. It stops early rather than time out.
func (c *conn) kick(r request) error {
	start, kicked := time.Now(), int64(0)
	began, err := c.store.Now(c.ctx)
	for _, statuses := range [][]quern.Status{buried, {quern.Delayed}} {
		for more := kicked == 0; more && err == nil && kicked < r.bound && time.Since(start) < slowDatabase/2; {
			var places []store.Position
			step := int(min(r.bound-kicked, 1000))
			if places, err = c.first(c.used, step, statuses...); statuses[0] == quern.Buried {
				// Not those that clients have buried again since.
				places = slices.DeleteFunc(places, func(p store.Position) bool { return kicked > 0 && p.Key > began.UnixMicro() })
			}
			ids, n := make([]int64, len(places)), 0
			for i, place := range places {
				ids[i] = place.ID
			}
			if err == nil {
				n, err = c.operate(&store.Kick, ids, statuses)
			}
			kicked, more = kicked+int64(n), len(places) == step
			c.dispatcher.expect(c.used, 0)
		}
	}
	if err != nil && kicked == 0 {
		return err
	}
	return replyf("KICKED %d", kicked)
}

// first returns the places of a tube's first n jobs of the statuses, whose sort keys must be of one sort.
func (c *conn) first(tube string, n int, statuses ...quern.Status) ([]store.Position, error) {
	c.dispatcher.settle()
	var fronts []store.Front
	for _, status := range statuses {
		fronts = append(fronts, store.Front{Status: status, Queue: tube, Jobs: n})
	}
	places, err := c.store.Fronts(c.ctx, fronts)
	merged := slices.SortedFunc(slices.Values(slices.Concat(places...)), store.Position.Compare)
	return merged[:min(n, len(merged))], err
}

func (c *conn) peek(r request) error {
	job, err := c.job(r.id, wholeBody)
	if err != nil {
		return err
	}
	if size := bufferedSize(len(job.Params)); size > 0 {
		if !c.buffered.TryAcquire(size) {
			return outOfMemory
		}
		defer c.buffered.Release(size)
	}
	return c.sendJob("FOUND", job.ID, job.Params)
}

// peekFirst peeks at the first job of the first group of statuses that has any.
func (c *conn) peekFirst(groups ...[]quern.Status) error {
	for len(groups) > 0 {
		places, err := c.first(c.used, 1, groups[0]...)
		if err != nil {
			return err
		} else if len(places) == 0 {
			groups = groups[1:]
		} else if err := c.peek(request{id: places[0].ID}); !errors.Is(err, notFound) { // or it has just gone
			return err
		}
	}
	return notFound
}

func (c *conn) peekReady(request) error  { return c.peekFirst([]quern.Status{quern.Pending}) }
func (c *conn) peekBuried(request) error { return c.peekFirst(buried) }
func (c *conn) peekDelayed(request) error {
	return c.peekFirst([]quern.Status{quern.Delayed}, []quern.Status{quern.Blocked})
}
