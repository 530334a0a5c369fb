// Package telemetry has health checks. Its packages prom and otel have metrics and traces; each is linked only into a
// program that imports it.
package telemetry

import (
	"context"
	"database/sql"
	"io"
	"net/http"
	"time"

	"github.com/quern-queue/quern/internal/store"
)

// Alive answers 200 for as long as the process can answer. It does not ask the database, since a restart would not
// mend an outage.
func Alive() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "ok\n") })
}

// Ready answers 200 if the database answers within two seconds and has the schema, and otherwise 503.
// It gives no details, so it needs no password.
func Ready(db *sql.DB) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		ctx, cancel := context.WithTimeout(r.Context(), 2*time.Second)
		defer cancel()
		if store.New(db).CheckSchema(ctx) != nil {
			http.Error(w, `not ready: "quern doctor" says why`, http.StatusServiceUnavailable)
			return
		}
		Alive().ServeHTTP(w, r)
	})
}
