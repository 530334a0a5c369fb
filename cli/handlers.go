package cli

import (
	"fmt"
	"os"
	"strings"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/handlers"
	"github.com/quern-queue/quern/internal/config"
	"github.com/quern-queue/quern/internal/dsn"
	"github.com/quern-queue/quern/worker"
)

// goWorker returns a worker that has the application's handlers.
func (s *session) goWorker(settings worker.Config) (*worker.Worker, error) {
	var err error
	if settings.MySQL, err = s.database(); err != nil {
		return nil, err
	}
	settings.Logger, settings.Middleware = s.logger(), s.app.WorkerMiddleware
	w, err := worker.New(settings)
	if err == nil && s.app.Handlers != nil {
		s.app.Handlers(w)
	}
	return w, err
}

// kinds returns the way to a kind's defaults: those of its handler in the config, or else of the application's on w.
func (s *session) kinds(w *worker.Worker) func(name string) quern.Kind[quern.Raw] {
	warned := map[string]bool{}
	return func(name string) quern.Kind[quern.Raw] {
		for _, h := range s.file.Handlers {
			if h.Kind.Name() == name {
				return h.Kind
			}
		}
		if s.app.Handlers == nil && len(s.file.Handlers) > 0 && !warned[name] {
			warned[name] = true
			s.logger().Warn("the config has no handler for this kind, so its jobs will wait for a worker that has", "kind", name)
		}
		return w.Kind(name)
	}
}

// addConfigHandlers registers the handlers of the config file.
func (s *session) addConfigHandlers(w *worker.Worker) error {
	for _, h := range s.file.Handlers {
		if err := s.addConfigHandler(w, h); err != nil {
			return fmt.Errorf("%s: %w", h.Place, err)
		}
	}
	return nil
}

func (s *session) addConfigHandler(w *worker.Worker, h config.Handler) error {
	backoff := worker.Backoff(h.Backoff...)
	switch {
	case len(h.SQL) > 0:
		return handlers.SQL(w, h.Kind, h.SQL, backoff)
	case len(h.Exec.Args) > 0:
		h.Exec.Logger, h.Exec.Unset = s.logger(), s.variablesWithDSN()
		return handlers.Exec(w, h.Kind, h.Exec, backoff)
	default:
		return handlers.HTTP(w, h.Kind, h.HTTP, backoff)
	}
}

// variablesWithDSN returns the variables that hold Quern's DSN under any name.
func (s *session) variablesWithDSN() (names []string) {
	ours, err := s.database()
	if err != nil {
		return nil
	}
	for _, entry := range os.Environ() {
		name, text, _ := strings.Cut(entry, "=")
		if other, err := dsn.Parse(text); err == nil && dsn.Describe(other) == dsn.Describe(ours) && other.User == ours.User {
			names = append(names, name)
		}
	}
	return names
}
