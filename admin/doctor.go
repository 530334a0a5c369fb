package admin

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
	"github.com/quern-queue/quern/internal/timetext"
)

// Level is how a check came out.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Note    Level = "note" // worth knowing, or could not be checked
	Problem Level = "problem"
)

// Finding is the outcome of one check.
type Finding struct {
	Check   string `json:"check"`
	Level   Level  `json:"level"`
	Message string `json:"message"`
	Cure    string `json:"cure,omitempty"`
}

// examination gathers findings.
type examination struct {
	*Admin
	findings []Finding
	check    string
	health   store.Health
}

func (e *examination) report(level Level, cure, format string, args ...any) {
	e.findings = append(e.findings, Finding{e.check, level, fmt.Sprintf(format, args...), cure})
}

// Doctor checks the server, the schema, this account and the jobs. It changes nothing. A check that cannot be made is
// a finding too, and if the server or the schema is at fault the checks that need them are left out.
func (a *Admin) Doctor(ctx context.Context) []Finding {
	e := &examination{Admin: a}
	for _, check := range []struct {
		name  string
		run   func(context.Context) (allWell string, _ error)
		vital bool
	}{
		{"server", e.server, true}, {"settings", e.settings, false}, {"durability", e.durability, false}, {"purge", e.purge, false},
		{"schema", e.schema, true}, {"privileges", e.privileges, false},
		{"jobs", e.workers, false}, {"schedules", e.schedules, false}, {"due times", e.dueTimes, false},
	} {
		e.check = check.name
		before := len(e.findings)
		allWell, err := check.run(ctx)
		if err != nil {
			e.report(Problem, "", "%s", err) // which names its cure
			if check.vital {
				break
			}
		} else if len(e.findings) == before {
			e.report(OK, "", "%s", allWell)
		}
	}
	return e.findings
}

func (e *examination) server(ctx context.Context) (_ string, err error) {
	if _, err := e.store.CheckServer(ctx); err != nil {
		return "", err
	}
	e.health, err = e.store.Health(ctx)
	return "version " + e.health.Version, err
}

func (e *examination) settings(context.Context) (string, error) {
	if e.health.ReadOnly {
		e.report(Problem, "point the DSN at the primary, or SET GLOBAL read_only = OFF", "the server is read-only")
	}
	if e.health.MaxPacket < 9<<20 {
		e.report(Note, "set max_allowed_packet = 16M if you need larger ones",
			"max_allowed_packet is %d KiB, so params over %d KiB may be refused", e.health.MaxPacket>>10, e.health.MaxPacket>>11-1)
	}
	return "the server is writable, and takes params of the largest size", nil
}

func (e *examination) durability(context.Context) (string, error) {
	if e.health.FlushAtCommit != 1 {
		e.report(Problem, "set innodb_flush_log_at_trx_commit = 1",
			"innodb_flush_log_at_trx_commit is %d, so a crash can lose jobs that were acknowledged", e.health.FlushAtCommit)
	}
	if e.health.Binlog && e.health.SyncBinlog != 1 {
		e.report(Problem, "set sync_binlog = 1",
			"sync_binlog is %d, so a crash can lose jobs that were acknowledged, or keep them from replicas", e.health.SyncBinlog)
	}
	return "every commit reaches the disk", nil
}

func (e *examination) purge(ctx context.Context) (string, error) {
	const cure = "end the oldest transaction in information_schema.innodb_trx, or take backups from a replica"
	backlog, oldest, err := e.store.PurgeBacklog(ctx)
	switch {
	case store.IsRefusal(err):
		e.report(Note, "GRANT PROCESS ON *.* to have it checked", "this account may not see InnoDB's purge backlog")
	case err != nil:
		return "", err
	case backlog > 1_000_000:
		e.report(Problem, cure, "%d transactions wait to be purged, which slows claims; the oldest open one began %s ago", backlog, timetext.FormatDuration(oldest))
	case oldest > 10*time.Minute:
		e.report(Note, cure, "a transaction has been open for %s, and holds back the purge of %d others", timetext.FormatDuration(oldest), backlog)
	}
	return fmt.Sprintf("%d transactions wait to be purged", backlog), nil
}

func (e *examination) schema(ctx context.Context) (string, error) {
	return fmt.Sprintf("version %d or later", store.SchemaVersion), e.store.CheckSchema(ctx)
}

func (e *examination) privileges(ctx context.Context) (string, error) {
	if e.health.ReadOnly {
		e.report(Note, "", "not checked, since the server is read-only")
		return "", nil
	}
	missing, err := e.store.MissingPrivileges(ctx)
	if len(missing) > 0 {
		if len(missing) > 4 {
			missing = append(missing[:3], fmt.Sprintf("%d more", len(missing)-3))
		}
		e.report(Problem, "GRANT SELECT, INSERT, UPDATE, DELETE on the tables whose names begin with task_",
			"this account cannot run a worker: it lacks %s", wordList(missing, "and"))
	}
	return "this account can run a worker", err
}

func (e *examination) workers(ctx context.Context) (string, error) {
	stats, err := e.Stats(ctx)
	if err != nil {
		return "", err
	}
	for _, unserved := range stats.Unserved {
		cure := `add a handler for the kind and restart the workers, or cancel the jobs with "quern jobs cancel --all --kind KIND"`
		if unserved.NoWorker {
			cure = `start "quern work" with a handler in that queue or with --queue, or the beanstalkd client that reserves from it`
		}
		e.report(Problem, cure, "%s", unserved)
	}
	for _, queue := range stats.Queues {
		if queue.Paused {
			e.report(Note, `"quern queues resume QUEUE" ends that`, "queue %q is paused", queue.Name)
		}
		for _, status := range []quern.Status{quern.Failed, quern.Blocked} {
			if jobs, capped := queue.Count(status); jobs > 0 {
				e.report(Note, fmt.Sprintf(`"quern jobs list --status %s" lists them, and "quern jobs show" says why`, status),
					"queue %q has jobs that are %s: %d%s", queue.Name, status, jobs, map[bool]string{true: "+"}[capped])
			}
		}
	}
	workers, err := e.Workers(ctx)
	live := 0
	for _, w := range workers {
		if w.State == "silent" {
			e.report(Note, "any live worker rescues its jobs once its lease has run out", "worker %s:%d has gone silent", w.Host, w.PID)
		} else if live++; w.State == "restarting" {
			e.report(Note, "", "worker %s:%d takes no jobs until its running ones have finished and it has restarted", w.Host, w.PID)
		}
	}
	if live == 0 && err == nil && slices.ContainsFunc(stats.Queues, func(q QueueStats) bool { return q.Blocked+q.Processing > 0 }) {
		e.report(Problem, `start "quern work"`, "jobs are blocked or processing, and no worker is live to move them on")
	}
	return fmt.Sprintf("none that is ready lacks a worker, of which %d are live", live), err
}

func (e *examination) schedules(ctx context.Context) (string, error) {
	rows, err := e.store.Schedules(ctx)
	for _, row := range rows {
		switch cause, _, _ := strings.Cut(row.LastError, "\n"); {
		case row.Paused:
			e.report(Note, `"quern schedule resume NAME" ends that`, "schedule %q is paused", row.Name)
		case row.Failures > 0:
			e.report(Problem, `mend the cause; "quern schedule trigger --dry-run" tries it`, "schedule %q is failing: %.200s", row.Name, cause)
		case !row.NextAt.IsZero() && row.Now.Sub(row.NextAt) > time.Minute && row.TendedUntil.Before(row.Now):
			e.report(Problem, `start a process that has it or, if it was removed, pause it with "quern schedule pause"`,
				"schedule %q was due %s ago, and no process runs it", row.Name, timetext.FormatDuration(row.Now.Sub(row.NextAt)))
		}
	}
	return fmt.Sprintf("%d, none late or failing", len(rows)), err
}

func (e *examination) dueTimes(ctx context.Context) (string, error) {
	ids, err := e.store.ShiftedJobs(ctx, e.health.ZoneOffset)
	if len(ids) > 0 {
		e.report(Problem, "in SQL that enqueues, leave the times out and set delay_seconds, or use UTC_TIMESTAMP() in place of NOW()",
			"%d of the newest jobs, such as job %d, have times that look like the server's zone (UTC%+.3g) and not UTC, so they run hours early or late",
			len(ids), ids[len(ids)-1], e.health.ZoneOffset.Hours())
	}
	return "the newest jobs' times look like UTC", err
}
