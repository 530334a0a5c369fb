// Package dashboard is Quern's web page, as an http.Handler. It loads nothing from the network, and its links are
// relative, so it can be mounted under any path that ends in a slash:
//
//	handler, err := dashboard.New(db, dashboard.Config{Guard: requireAdmin, Hosts: []string{"app.example.com"}})
//	mux.Handle("/admin/queue/", handler)
package dashboard

import (
	"cmp"
	"database/sql"
	"embed"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"path"
	"strings"

	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/memo"
	"github.com/quern-queue/quern/internal/trouble"
)

// Config describes a dashboard. Only Guard is required.
type Config struct {
	// Guard decides who gets in: the application's own middleware, [Password], or [Anyone].
	Guard func(next http.Handler) http.Handler
	// Hosts are the names by which the dashboard is reached, besides localhost and IP addresses. A request for any other
	// is refused, which keeps a hostile site from pointing its own name at the dashboard. "*" allows all.
	Hosts []string
	// ReadOnly shows everything and changes nothing.
	ReadOnly bool
	// HideParams hides jobs' params, keys, meta, checkpoints and results, and the search in params. Errors are shown.
	HideParams bool
	// Metrics, if it is not nil, is served at "metrics", behind the guard.
	Metrics http.Handler
	// Logger gets each change that someone makes. The default is slog.Default().
	Logger *slog.Logger
}

//go:embed templates static
var files embed.FS

type dashboard struct {
	Config
	admin   *admin.Admin
	trouble *trouble.Reporter

	// What is costly to read is shared by all who have it open.
	state    memo.Reading[state]
	failures memo.Reading[failures]
	batches  memo.Reading[[]admin.Batch]
}

// New returns a dashboard on the application's pool, whatever options its DSN has.
func New(db *sql.DB, config Config) (http.Handler, error) {
	if config.Guard == nil {
		return nil, errors.New("the dashboard can read and delete jobs, so say who gets in: set Guard to your own middleware, dashboard.Password or dashboard.Anyone")
	}
	for _, host := range config.Hosts {
		if host != "*" && (host == "" || strings.ContainsAny(host, "/* ")) {
			return nil, fmt.Errorf("%q is not a host name: write it as queue.example.com, with no scheme or pattern", host)
		}
	}
	config.Logger = cmp.Or(config.Logger, slog.Default())
	d := &dashboard{Config: config, admin: admin.New(db), trouble: trouble.NewReporter(config.Logger)}
	return d.protect(http.NewCrossOriginProtection().Handler(config.Guard(http.HandlerFunc(d.route)))), nil
}

// route goes by the last part of the path, since the rest is wherever the dashboard is mounted.
func (d *dashboard) route(w http.ResponseWriter, r *http.Request) {
	harden(w.Header())
	_, name := path.Split(r.URL.Path)
	requested, _, _ := strings.Cut(r.RequestURI, "?")
	page, isPage := pages[name]
	action, isAction := actions[name]
	switch reads := r.Method == http.MethodGet || r.Method == http.MethodHead; {
	case r.URL.Path == "" && !strings.HasSuffix(requested, "/"): // all of it was stripped as the prefix
		redirect(w, "./"+path.Base(requested)+"/")
	case reads && isPage:
		d.show(w, r, name, page)
	case reads && (name == "app.css" || name == "app.js" || name == "icon.svg"):
		w.Header().Set("Cache-Control", "private, max-age=600")
		http.ServeFileFS(w, r, files, "static/"+name)
	case reads && name == "metrics" && d.Metrics != nil:
		d.Metrics.ServeHTTP(w, r)
	case r.Method == http.MethodPost && isAction:
		d.act(w, r, name, action)
	case isPage || isAction:
		d.fail(w, r, problem{http.StatusMethodNotAllowed, "This page does not take a " + r.Method + " request."})
	default:
		d.fail(w, r, problem{http.StatusNotFound, "There is no such page."})
	}
}

// redirect leaves the location relative, which http.Redirect would not.
func redirect(w http.ResponseWriter, location string) {
	w.Header().Set("Location", location)
	w.WriteHeader(http.StatusSeeOther)
}
