package dashboard

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/admin"
)

// page is one that GET shows. read returns what its template gets as Data.
type page struct {
	title, template string
	live            bool // the browser reloads it every few seconds
	read            func(*dashboard, context.Context, *view) (any, error)
}

var pages = map[string]page{
	"":          {"Overview", "overview", true, (*dashboard).overview},
	"jobs":      {"Jobs", "jobs", false, (*dashboard).jobs},
	"job":       {"Job", "job", false, (*dashboard).job},
	"failures":  {"Failures", "failures", true, (*dashboard).failureGroups},
	"queues":    {"Queues", "queues", false, (*dashboard).queues},
	"schedules": {"Schedules", "schedules", true, (*dashboard).schedules},
	"workers":   {"Workers", "workers", true, (*dashboard).workers},
	"batches":   {"Batches", "batches", true, (*dashboard).batchList},
}

// pageSize is the number of jobs, or of batches, on a page.
const pageSize = 50

// state is what the overview shows, apart from its charts.
type state struct {
	admin.Stats
	Troubles []concern
}

// concern is something that needs a person.
type concern struct{ Text, Link string }

type overview struct {
	state
	Period string
	Charts []chart
}

var periods = map[string]time.Duration{"hour": time.Hour, "day": 24 * time.Hour, "week": 7 * 24 * time.Hour}

func (d *dashboard) overview(ctx context.Context, v *view) (any, error) {
	o := overview{Period: cmp.Or(v.Query.Get("period"), "hour")}
	if periods[o.Period] == 0 {
		return nil, badRequestf("The period must be hour, day or week.")
	}
	var err error
	if o.state, err = d.state.Get(d.readState); err != nil {
		return nil, err
	}
	history, err := d.admin.History(ctx, v.Query.Get("queue"), periods[o.Period])
	if err != nil {
		return nil, err
	}
	o.Charts = charts(history)
	return o, nil
}

func (d *dashboard) readState(ctx context.Context) (s state, err error) {
	if s.Stats, err = d.admin.Stats(ctx); err != nil {
		return s, err
	}
	workers, err := d.admin.Workers(ctx)
	if err != nil {
		return s, err
	}
	schedules, err := d.admin.Schedules(ctx)
	add := func(to, format string, args ...any) {
		s.Troubles = append(s.Troubles, concern{fmt.Sprintf(format, args...), to})
	}
	for _, unserved := range s.Unserved {
		add(link("jobs", "queue", unserved.Queue, "kind", unserved.Kind), "J%s", strings.TrimPrefix(unserved.String(), "j"))
	}
	for _, worker := range workers {
		if worker.State == "silent" {
			add(link("workers"), "Worker %s:%d has gone silent", worker.Host, worker.PID)
		}
	}
	for _, schedule := range schedules {
		if schedule.LastError != "" && !schedule.Paused {
			add(link("schedules"), "Schedule %q is failing: %s", schedule.Name, shorten(schedule.LastError))
		} else if schedule.LateSeconds > 60 {
			add(link("schedules"), "Schedule %q is %s late", schedule.Name, duration(schedule.LateSeconds))
		}
	}
	for _, queue := range s.Queues {
		if queue.Failed > 0 {
			add(link("failures"), "Failed jobs in queue %q: %s", queue.Name, count(queue, quern.Failed))
		}
	}
	return s, err
}

// filter reads the fields of the jobs page's form.
func (d *dashboard) filter(form url.Values) (admin.Filter, error) {
	f := admin.Filter{Queue: form.Get("queue"), Kind: form.Get("kind"), Error: form.Get("error"), Params: form.Get("params"), Cause: form.Get("cause")}
	if f.Params != "" && d.HideParams {
		return f, badRequestf("This dashboard hides params, so it does not search them.")
	}
	if status := form.Get("status"); status != "" {
		f.Statuses = []quern.Status{quern.Status(status)}
	}
	if within := form.Get("within"); within != "" {
		if f.Since = time.Now().Add(-periods[within]); periods[within] == 0 {
			return f, badRequestf("The time must be hour, day or week.")
		}
	}
	var err error
	if form.Get("batch") != "" {
		f.BatchID, err = parseID(form.Get("batch"))
	}
	return f, err
}

func parseID(text string) (int64, error) {
	id, err := strconv.ParseInt(strings.Trim(text, " #"), 10, 64)
	if err != nil || id < 1 {
		return 0, badRequestf("%.40q is not an id.", text)
	}
	return id, nil
}

type jobList struct {
	admin.Page
	Status quern.Status
	Queues []admin.Queue
}

func (d *dashboard) jobs(ctx context.Context, v *view) (any, error) {
	// A filter that was quietly ignored would make "all that match" more than the viewer meant.
	for key, values := range v.Query {
		if len(values) > 1 || !slices.Contains(strings.Fields("status queue kind error params cause within batch after done n"), key) {
			return nil, badRequestf("The filters are status, queue, kind, batch, error, params and within, each once; %.40q is not, or is there twice.", key)
		}
	}
	filter, err := d.filter(v.Query)
	if err != nil {
		return nil, err
	}
	list := jobList{Status: quern.Status(v.Query.Get("status"))}
	if list.Page, err = d.admin.Jobs(ctx, filter, pageSize, v.Query.Get("after")); errors.Is(err, admin.ErrRefused) {
		return nil, badRequestf("%s.", err)
	} else if err != nil {
		return nil, err
	}
	if d.HideParams {
		for i := range list.Jobs {
			list.Jobs[i].Params = nil
		}
	}
	list.Queues, err = d.admin.Queues(ctx)
	return list, err
}

func (d *dashboard) job(ctx context.Context, v *view) (any, error) {
	id, err := parseID(v.Query.Get("id"))
	if err != nil {
		return nil, err
	}
	job, err := d.admin.Job(ctx, id)
	v.Title, v.Live = fmt.Sprint("Job ", id), !job.Status.Finished()
	slices.Reverse(job.Errors)
	if d.HideParams {
		for _, key := range []*string{&job.UniqueKey, &job.OrderKey, &job.LimitKey} {
			if *key != "" {
				job.WaitsFor, *key = strings.ReplaceAll(job.WaitsFor, strconv.Quote(*key), "(hidden)"), "(hidden)"
			}
		}
		job.Params, job.Meta, job.Checkpoint, job.Result = nil, nil, nil, nil
	}
	return job, err
}

type failures struct {
	Groups  []admin.FailureGroup
	Partial bool
}

func (d *dashboard) failureGroups(context.Context, *view) (any, error) {
	return d.failures.Get(func(ctx context.Context) (f failures, err error) {
		f.Groups, f.Partial, err = d.admin.Failures(ctx)
		return f, err
	})
}

func (d *dashboard) queues(ctx context.Context, _ *view) (any, error) { return d.admin.Queues(ctx) }
func (d *dashboard) schedules(ctx context.Context, _ *view) (any, error) {
	return d.admin.Schedules(ctx)
}
func (d *dashboard) workers(ctx context.Context, _ *view) (any, error) { return d.admin.Workers(ctx) }

type batchList struct {
	Batches []admin.Batch
	Before  int64 // for the next page, or 0
}

func (d *dashboard) batchList(ctx context.Context, v *view) (_ any, err error) {
	var list batchList
	var id int64
	name, one := v.Query.Get("name"), v.Query.Get("id")
	if text := cmp.Or(one, v.Query.Get("before")); text != "" {
		if id, err = parseID(text); err != nil {
			return nil, err
		}
	}
	switch v.Live = id == 0 && name == ""; {
	case one != "":
		list.Batches = make([]admin.Batch, 1)
		list.Batches[0], err = d.admin.Batch(ctx, id)
	case v.Live:
		list.Batches, err = d.batches.Get(func(ctx context.Context) ([]admin.Batch, error) { return d.admin.Batches(ctx, "", 0, pageSize) })
	default:
		list.Batches, err = d.admin.Batches(ctx, name, id, pageSize)
	}
	if len(list.Batches) == pageSize {
		list.Before = list.Batches[pageSize-1].ID
	}
	return list, err
}
