package dashboard

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"html/template"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"golang.org/x/text/language"
	"golang.org/x/text/message"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/excerpt"
	"github.com/quern-queue/quern/internal/timetext"
)

var templates = template.Must(template.New("").Funcs(template.FuncMap{
	"number":   number,
	"duration": duration,
	"seconds":  func(n int64) string { return duration(float64(n)) },
	"millis":   func(n int64) string { return duration(float64(n) / 1000) },
	"iso":      func(t time.Time) string { return t.UTC().Format(time.RFC3339) },
	"link":     link,
	"pretty":   pretty,
	"excerpt":  shorten,
	"join":     strings.Join,
	"statuses": quern.Statuses,
	"count":    count,
	"shares":   shares,
	"allows":   allows,
	"list":     func(items ...string) []string { return items },
}).ParseFS(files, "templates/*.html"))

// view is what every template gets.
type view struct {
	Config
	Page, Title string
	Live        bool
	Query       url.Values
	Here        string // the page's own link, for a form to come back to
	Notice      string
	Data        any // of the page's own type
}

// With returns the page's link with some keys of its query changed, or removed if their value is "".
func (v view) With(pairs ...any) string {
	here, _ := url.Parse(v.Here) // link made it
	query := here.Query()
	for i := 0; i < len(pairs); i += 2 {
		query.Set(fmt.Sprint(pairs[i]), fmt.Sprint(pairs[i+1]))
	}
	return encode(v.Page, query)
}

// link returns the link to a page, with the keys and values of its query.
func link(page string, pairs ...any) string { return view{Page: page}.With(pairs...) }

func encode(page string, query url.Values) string {
	kept := url.Values{}
	for key := range query {
		if value := query.Get(key); value != "" && key != "done" && key != "n" {
			kept.Set(key, value)
		}
	}
	return strings.TrimSuffix("./"+page+"?"+kept.Encode(), "?")
}

// problem is an error of the request's own making.
type problem struct {
	status int
	text   string
}

func (p problem) Error() string { return p.text }

func badRequestf(format string, args ...any) error {
	return problem{http.StatusBadRequest, fmt.Sprintf(format, args...)}
}

func (d *dashboard) show(w http.ResponseWriter, r *http.Request, name string, p page) {
	ctx, cancel := context.WithTimeout(r.Context(), 10*time.Second)
	defer cancel()
	query := r.URL.Query()
	v := &view{Config: d.Config, Page: name, Title: p.title, Live: p.live, Query: query, Here: encode(name, query), Notice: notice(query)}
	var err error
	if v.Data, err = p.read(d, ctx, v); err != nil {
		d.fail(w, r, err)
		return
	}
	d.render(w, http.StatusOK, p.template, v)
}

func (d *dashboard) fail(w http.ResponseWriter, r *http.Request, err error) {
	p, isProblem := errors.AsType[problem](err)
	switch {
	case isProblem:
	case errors.Is(err, admin.ErrNotFound):
		p = problem{http.StatusNotFound, err.Error()}
	case errors.Is(err, admin.ErrRefused):
		p = problem{http.StatusConflict, err.Error()}
	default:
		d.trouble.Check(r.Context(), "serve the dashboard", err)
		if p = (problem{http.StatusServiceUnavailable, err.Error()}); errors.Is(err, context.DeadlineExceeded) {
			p.text = "It did not answer in time."
		}
	}
	titles := map[int]string{http.StatusConflict: "That cannot be done", http.StatusServiceUnavailable: "The database is in trouble"}
	d.render(w, p.status, "error", &view{
		Config: d.Config, Page: "error", Title: cmp.Or(titles[p.status], http.StatusText(p.status)), Data: p.text, Here: encode(back(r)),
		Live: p.status == http.StatusServiceUnavailable && r.Method == http.MethodGet,
	})
}

func (d *dashboard) render(w http.ResponseWriter, status int, name string, v *view) {
	var page bytes.Buffer
	if err := templates.ExecuteTemplate(&page, name+".html", v); err != nil {
		d.Logger.Error("a page of the dashboard could not be rendered", "page", name, "error", err)
		http.Error(w, "The page could not be rendered.", http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", "text/html; charset=utf-8")
	w.WriteHeader(status)
	_, _ = page.WriteTo(w) // the viewer may have gone
}

var english = message.NewPrinter(language.English)

func number(n any) string { return english.Sprintf("%d", n) }

func duration(seconds float64) string {
	if d := time.Duration(seconds * float64(time.Second)); d <= 0 || d >= time.Millisecond {
		return timetext.FormatDuration(d)
	}
	return strconv.FormatFloat(seconds*1000, 'f', 2, 64) + "ms"
}

// count is a queue's count of one status, or "" for none.
func count(queue admin.QueueStats, status quern.Status) string {
	switch jobs, capped := queue.Count(status); {
	case capped:
		return number(jobs) + "+"
	case jobs > 0:
		return number(jobs)
	}
	return ""
}

// pretty indents what is JSON, and cuts what is very long.
func pretty(text []byte) string {
	const most = 200 << 10
	var indented bytes.Buffer
	size := len(text)
	if size < most && depth(text) <= 20 && json.Indent(&indented, text, "", "  ") == nil { // each line grows with its depth
		text = indented.Bytes()
	}
	shown := admin.Params(text).String()
	if len(shown) > most {
		return fmt.Sprintf("%s\n… (%s bytes; \"quern jobs show --json\" has all)", strings.ToValidUTF8(shown[:most], ""), number(size))
	}
	return shown
}

// depth returns how deeply JSON is nested.
func depth(text []byte) (deepest int) {
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.UseNumber() // or one that is out of range would end the count early
	for level := 0; ; deepest = max(deepest, level) {
		switch token, err := decoder.Token(); {
		case err != nil:
			return deepest
		case token == json.Delim('[') || token == json.Delim('{'):
			level++
		case token == json.Delim(']') || token == json.Delim('}'):
			level--
		}
	}
}

func shorten(text string) string { return excerpt.Of(text, 200) }

// share is one part of a batch's bar, in percent.
type share struct {
	Class    string
	X, Width float64
}

func shares(batch admin.Batch) (parts []share) {
	x := 0.0
	for i, jobs := range []int64{batch.Completed, batch.Failed, batch.Cancelled} {
		width := 100 * float64(jobs) / float64(max(batch.Jobs, 1))
		if jobs > 0 { // so that two failures in twenty thousand can be seen
			parts = append(parts, share{[]string{"completed", "failed", "cancelled"}[i], min(x, 99), max(width, 1)})
		}
		x += width
	}
	return parts
}
