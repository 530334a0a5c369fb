package beanstalk

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"os"
	"runtime"
	"strconv"
	"strings"
	"syscall"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
)

// document is YAML, in the plain form that clients parse by hand.
type document []byte

func newDocument() document { return document("---\n") }

func (d *document) add(key string, value any) {
	if duration, ok := value.(time.Duration); ok {
		value = int64(max(duration, 0) / time.Second)
	}
	*d = fmt.Appendf(*d, "%s: %v\n", key, value)
}

func (c *conn) sendDocument(d document) error { return c.send(fmt.Sprint("OK ", len(d)), d) }

// addDepths adds the counts of the jobs behind heads.
func (c *conn) addDepths(d *document, heads []store.Head) error {
	c.dispatcher.settle()
	depths, err := c.store.Depths(c.ctx, heads)
	counts := map[string]int64{}
	for _, depth := range depths {
		if counts[states[depth.Status]] += depth.Jobs; depth.Status == quern.Pending {
			counts["urgent"] += depth.Urgent
		}
	}
	for _, state := range []string{"urgent", "ready", "reserved", "delayed", "buried"} {
		d.add("current-jobs-"+state, counts[state])
	}
	return err
}

func (c *conn) statsJob(r request) error {
	job, err := c.job(r.id, noBody)
	if err != nil {
		return err
	}
	notes, err := c.store.Notes(c.ctx, r.id)
	if err != nil {
		return err
	}
	var left time.Duration
	c.mu.Lock()
	switch held := c.reservations[r.id]; {
	case job.Status == quern.Delayed:
		left = job.AvailableAt.Sub(job.Now)
	case job.Status != quern.Processing:
	case held != nil:
		left = time.Until(held.deadline)
	default:
		left = timeToRun(&job.Job) - job.Running(notes.TouchedAt)
	}
	c.mu.Unlock()

	d := newDocument()
	d.add("id", job.ID)
	d.add("tube", job.Queue)
	d.add("state", states[job.Status])
	d.add("pri", job.Priority)
	d.add("age", job.Now.Sub(job.CreatedAt))
	d.add("delay", job.Delay)
	d.add("ttr", timeToRun(&job.Job))
	d.add("time-left", left)
	d.add("file", 0)
	d.add("reserves", job.Claims)
	d.add("timeouts", notes.Events.Timeouts)
	d.add("releases", notes.Events.Releases)
	d.add("buries", notes.Events.Buries)
	d.add("kicks", notes.Events.Kicks)
	return c.sendDocument(d)
}

func (c *conn) statsTube(r request) error {
	if exists, err := c.exists(r.tube); err != nil || !exists {
		return cmp.Or[error](err, notFound)
	}
	settings, err := c.node.QueueSettings(c.ctx)
	if err != nil {
		return err
	}
	d := newDocument()
	d.add("name", r.tube)
	var heads []store.Head
	for _, status := range visible {
		heads = append(heads, store.Head{Status: status, Queue: r.tube})
	}
	if err := c.addDepths(&d, heads); err != nil {
		return err
	}
	c.mu.Lock()
	t := *c.tube(r.tube)
	c.mu.Unlock()
	var pause, left time.Duration
	if setting := settings[r.tube]; setting.Paused {
		if left = math.MaxUint32 * time.Second; !setting.Ends.IsZero() {
			left = time.Until(setting.Ends)
		}
		pause = max(t.pause, left) // this process knows the length of only its own
	}
	d.add("total-jobs", t.puts)
	d.add("current-using", t.using)
	d.add("current-watching", t.watching)
	d.add("current-waiting", c.dispatcher.waitingOn(r.tube))
	d.add("cmd-delete", t.deletes)
	d.add("cmd-pause-tube", t.pauses)
	d.add("pause", pause)
	d.add("pause-time-left", left)
	return c.sendDocument(d)
}

// countedCommands are those that stats reports, in its order.
var countedCommands = strings.Fields(`put peek peek-ready peek-delayed peek-buried reserve reserve-with-timeout delete release use watch
	ignore bury kick touch stats stats-job stats-tube list-tubes list-tube-used list-tubes-watched pause-tube`)

func (c *conn) stats(request) error {
	tubes, heads, err := c.allTubes()
	if err != nil {
		return err
	}
	d := newDocument()
	if err := c.addDepths(&d, heads); err != nil {
		return err
	}
	c.mu.Lock()
	counts := maps.Clone(c.counts)
	c.mu.Unlock()
	counts["max-job-size"], counts["current-tubes"] = int64(c.config.MaxJobSize), int64(len(tubes))
	counts["current-waiting"], counts["pid"] = int64(c.dispatcher.waitingOn("")), int64(os.Getpid())
	for _, name := range countedCommands {
		d.add("cmd-"+name, counts[name])
	}
	for key := range strings.FieldsSeq(`job-timeouts total-jobs max-job-size current-tubes current-connections current-producers
		current-workers current-waiting total-connections pid`) {
		d.add(key, counts[key])
	}
	var usage syscall.Rusage
	_ = syscall.Getrusage(syscall.RUSAGE_SELF, &usage) // it cannot fail for this process
	host, _ := os.Hostname()                           // only a label
	d.add("version", `"1.12"`)                         // of the protocol, by which clients choose their commands
	d.add("rusage-utime", fmt.Sprintf("%d.%06d", usage.Utime.Sec, usage.Utime.Usec))
	d.add("rusage-stime", fmt.Sprintf("%d.%06d", usage.Stime.Sec, usage.Stime.Usec))
	d.add("uptime", time.Since(c.started))
	for _, key := range []string{"oldest-index", "current-index", "records-migrated", "records-written"} {
		d.add("binlog-"+key, 0)
	}
	d.add("binlog-max-size", 10<<20)
	d.add("draining", c.draining.Load())
	d.add("id", strconv.Quote(c.id))
	d.add("hostname", strconv.Quote(host))
	d.add("os", strconv.Quote(runtime.GOOS))
	d.add("platform", strconv.Quote(runtime.GOARCH))
	return c.sendDocument(d)
}
