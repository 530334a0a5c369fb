package dashboard

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/timetext"
)

// action is what a POST does. The form's field "do" has the verb. It returns how many things it has changed.
type action func(d *dashboard, ctx context.Context, verb string, form url.Values) (int64, error)

var actions = map[string]action{
	"change-jobs": (*dashboard).changeJobs, "change-queue": (*dashboard).changeQueue, "change-schedule": (*dashboard).changeSchedule,
	"change-batch": (*dashboard).changeBatch, "change-workers": (*dashboard).changeWorkers,
}

// notices say what each verb has done. A link carries only the verb and the count, so it cannot make the page say more.
var notices = map[string]string{
	"retry": "Jobs retried: %s.", "cancel": "Jobs cancelled: %s.", "bury": "Jobs buried: %s.", "delete": "Jobs deleted: %s.",
	"restart": "Workers asked to restart: %s.", "pause": "Paused.", "resume": "Resumed.", "set": "Saved.", "seal": "Sealed.",
	"run": "Asked for. Its batch, or its error, appears within five seconds.",
}

func notice(query url.Values) string {
	n, _ := strconv.ParseInt(query.Get("n"), 10, 64)
	return strings.Replace(notices[query.Get("done")], "%s", number(n), 1)
}

var errUnknownVerb = badRequestf("The form does not say what to do.")

func (d *dashboard) act(w http.ResponseWriter, r *http.Request, name string, do action) {
	if d.ReadOnly {
		d.fail(w, r, problem{http.StatusForbidden, "This dashboard is read-only."})
		return
	}
	r.Body = http.MaxBytesReader(w, r.Body, 64<<10)
	if err := r.ParseForm(); err != nil {
		d.fail(w, r, badRequestf("The form cannot be read: %s.", err))
		return
	}
	verb := r.PostForm.Get("do")
	changed, err := do(d, r.Context(), verb, r.PostForm)
	d.state.Forget()
	d.failures.Forget()
	d.batches.Forget()
	if err == nil || changed > 0 {
		log := d.Logger.With("action", name, "do", verb, "count", changed, "from", r.RemoteAddr)
		for field := range strings.FieldsSeq("id name status queue kind batch error cause within for concurrency rate") {
			if r.PostForm.Has(field) {
				log = log.With(field, fmt.Sprintf("%.1000s", strings.Join(r.PostForm[field], ",")))
			}
		}
		log.Info("changed from the dashboard")
	}
	if err != nil {
		if changed > 0 {
			err = fmt.Errorf("%w (after %s jobs had been changed)", err, number(changed))
		}
		d.fail(w, r, err)
		return
	}
	to, query := back(r)
	if to == "job" && verb == "delete" {
		to, query = "jobs", url.Values{}
	}
	query.Set("done", verb)
	query.Set("n", strconv.FormatInt(changed, 10))
	redirect(w, "./"+to+"?"+query.Encode())
}

// back returns the page that a form was on, which is one of the dashboard's whatever the form says, or else the overview.
func back(r *http.Request) (page string, query url.Values) {
	page, encoded, _ := strings.Cut(strings.TrimPrefix(r.PostForm.Get("back"), "./"), "?")
	if _, isPage := pages[page]; !isPage {
		return "", url.Values{}
	}
	query, _ = url.ParseQuery(encoded)
	return page, query
}

var jobVerbs = map[string]struct {
	apply func(*admin.Admin, context.Context, admin.Selection) (int64, error)
	from  []quern.Status
}{
	"retry": {(*admin.Admin).Retry, store.Retry.From}, "cancel": {(*admin.Admin).Cancel, store.Cancel.From},
	"bury": {(*admin.Admin).Bury, store.Bury.From}, "delete": {(*admin.Admin).Delete, store.Delete.From},
}

// allows returns the verbs that apply to jobs of a status, or all if that is "".
func allows(status quern.Status) []string {
	return slices.DeleteFunc([]string{"retry", "cancel", "bury", "delete"}, func(verb string) bool {
		return status != "" && !slices.Contains(jobVerbs[verb].from, status)
	})
}

// changeJobs changes the jobs with the form's ids or, with "all", those that its filter picks, which must have a status.
func (d *dashboard) changeJobs(ctx context.Context, verb string, form url.Values) (_ int64, err error) {
	var selection admin.Selection
	if form.Has("all") {
		selection.All = new(admin.Filter)
		if *selection.All, err = d.filter(form); err == nil && len(selection.All.Statuses) == 0 {
			err = badRequestf("Pick a status before you change all jobs.")
		} else if form.Has("kind") && form.Get("kind") == "" { // which would mean any
			err = badRequestf("These jobs have no kind: tick them in the list of jobs.")
		}
		// What has changed since the page was shown is left alone.
		if micros, notNumber := strconv.ParseInt(form.Get("shown"), 10, 64); notNumber == nil {
			selection.All.Until = time.UnixMicro(micros + 1)
		}
	} else if len(form["id"]) == 0 {
		err = badRequestf("Tick the jobs first.")
	}
	for _, text := range form["id"] {
		id, idErr := parseID(text)
		selection.IDs, err = append(selection.IDs, id), cmp.Or(err, idErr)
	}
	if jobVerbs[verb].apply == nil || err != nil {
		return 0, cmp.Or(err, errUnknownVerb)
	}
	return jobVerbs[verb].apply(d.admin, ctx, selection)
}

func (d *dashboard) changeQueue(ctx context.Context, verb string, form url.Values) (_ int64, err error) {
	switch name := form.Get("name"); verb {
	case "pause":
		var lasting time.Duration
		if lasting, err = timetext.ParseDuration(cmp.Or(form.Get("for"), "0")); err != nil {
			return 0, badRequestf("%s.", err)
		}
		_, err = d.admin.PauseQueue(ctx, name, lasting)
	case "resume":
		_, err = d.admin.ResumeQueue(ctx, name)
	case "set":
		var change admin.QueueChange
		if change, err = queueChange(form); err == nil {
			_, err = d.admin.SetQueue(ctx, name, change)
		}
	default:
		err = errUnknownVerb
	}
	return 0, err
}

// queueChange reads a queue's limits. A field that is empty is no limit.
func queueChange(form url.Values) (admin.QueueChange, error) {
	concurrency, err := strconv.Atoi(cmp.Or(strings.TrimSpace(form.Get("concurrency")), "0"))
	if err != nil {
		return admin.QueueChange{}, badRequestf("The concurrency must be a whole number, or empty for no limit.")
	}
	every, err := timetext.ParseRate(cmp.Or(strings.TrimSpace(form.Get("rate")), "none"))
	if err != nil {
		return admin.QueueChange{}, badRequestf("%s.", err)
	}
	return admin.QueueChange{Concurrency: &concurrency, Every: &every}, nil
}

func (d *dashboard) changeSchedule(ctx context.Context, verb string, form url.Values) (int64, error) {
	change := map[string]func(context.Context, string) error{"pause": d.admin.PauseSchedule, "resume": d.admin.ResumeSchedule, "run": d.admin.RunSchedule}[verb]
	if change == nil {
		return 0, errUnknownVerb
	}
	return 0, change(ctx, form.Get("name"))
}

func (d *dashboard) changeBatch(ctx context.Context, verb string, form url.Values) (int64, error) {
	switch id, err := parseID(form.Get("id")); {
	case err != nil:
		return 0, err
	case verb == "retry":
		return d.admin.RetryBatch(ctx, id)
	case verb == "cancel":
		return d.admin.CancelBatch(ctx, id)
	case verb == "seal":
		return 0, d.admin.SealBatch(ctx, id)
	}
	return 0, errUnknownVerb
}

func (d *dashboard) changeWorkers(ctx context.Context, verb string, _ url.Values) (int64, error) {
	if verb != "restart" {
		return 0, errUnknownVerb
	}
	workers, err := d.admin.RestartWorkers(ctx, "")
	return int64(len(workers)), err
}
