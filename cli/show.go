package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/admin"
)

func (s *session) jobsShowCommand() *cobra.Command {
	return adminCommand(s, &cobra.Command{
		Use:     "show ID",
		Short:   "Show a job: its params, errors, progress and result, who holds it and what it waits for",
		Example: "  quern jobs show 12 --json",
		Args:    cobra.ExactArgs(1),
	}, jobText, func(ctx context.Context, a *admin.Admin, args []string) (admin.JobDetail, error) {
		ids, err := parseIDs(args)
		if err == nil && len(ids) > 1 {
			err = misusef("show takes one id")
		}
		if err != nil {
			return admin.JobDetail{}, err
		}
		return a.Job(ctx, ids[0])
	})
}

// sheet is labelled values, one under another.
type sheet struct{ strings.Builder }

// add leaves out an empty value, and indents the further lines of a long one.
func (s *sheet) add(label, value string) {
	const width, most = 12, 16 << 10
	if len(value) > most {
		value = fmt.Sprintf("%s... (%d bytes; --json has all)", strings.ToValidUTF8(value[:most], ""), len(value))
	}
	for line := range strings.Lines(strings.ReplaceAll(strings.TrimRight(value, "\n"), "\n\t", "\n    ")) {
		s.WriteString(strings.TrimRight(fmt.Sprintf("%-*s%s", width, label, printable(strings.TrimSuffix(line, "\n"))), " ") + "\n")
		label = ""
	}
}

// addIf adds a value that is formatted.
func (s *sheet) addIf(wanted bool, label, format string, args ...any) {
	if wanted {
		s.add(label, fmt.Sprintf(format, args...))
	}
}

func (s *sheet) addLinks(label string, links []admin.Link) {
	for _, link := range links {
		s.add(label, printable(link.String()))
		label = ""
	}
}

func jobText(job admin.JobDetail) string {
	var s sheet
	s.add("Job", fmt.Sprint(job.ID))
	s.add("Kind", printable(job.Kind))
	s.add("Queue", printable(job.Queue))
	s.add("Status", fmt.Sprintf("%s since %s", job.Status, localTime(job.UpdatedAt)))
	s.add("Waits for", printable(job.WaitsFor))
	if w := job.Worker; w != nil {
		s.add("Worker", printable(fmt.Sprintf("%s:%d (%s)", w.Host, w.PID, w.State)))
	}
	if job.SecondsLeft != nil {
		s.addIf(job.Status == quern.Processing, "Time left", "%s", secondsCell(*job.SecondsLeft))
		s.addIf(job.Status == quern.Delayed, "Due", "in %s, at %s", secondsCell(*job.SecondsLeft), localTime(job.AvailableAt))
	}
	if p := job.Progress; p != nil {
		s.addIf(p.Total <= 0, "Progress", "%d", p.Done)
		s.addIf(p.Total > 0, "Progress", "%d of %d (%.0f%%)", p.Done, p.Total, 100*float64(p.Done)/float64(p.Total))
	}
	s.addIf(job.MaxAttempts == 0, "Attempts", "%d", job.Attempts)
	s.addIf(job.MaxAttempts > 0, "Attempts", "%d of %d", job.Attempts, job.MaxAttempts)
	s.addIf(job.Attempts > 0, "Took", "%s", secondsCell(float64(job.DurationMS)/1000))
	s.addIf(job.Rescues > 0, "Rescues", "%d", job.Rescues)
	s.add("Priority", fmt.Sprint(job.Priority))
	s.addIf(job.TimeoutSeconds > 0, "Timeout", "%s", secondsCell(float64(job.TimeoutSeconds)))
	s.add("Created", localTime(job.CreatedAt))
	s.add("On failure", printable(job.OnFailure))
	s.addIf(job.BatchID != 0, "Batch", "%d", job.BatchID)
	s.addIf(job.UniqueKey != "", "Unique key", "%q", job.UniqueKey)
	s.addIf(!job.UniqueUntil.IsZero(), "", "held until %s", localTime(job.UniqueUntil))
	s.addIf(job.OrderKey != "", "Order key", "%q", job.OrderKey)
	s.addIf(job.LimitKey != "", "Limit key", "%q, concurrency %s, rate %s", job.LimitKey, limitCell(job.Concurrency), cmp.Or(job.Rate, "-"))
	s.addLinks("Parents", job.Parents)
	s.addLinks("Children", job.Children)
	for _, key := range slices.Sorted(maps.Keys(job.Meta)) {
		s.add("Meta", printable(key+"="+job.Meta[key]))
	}
	s.add("Params", job.Params.String())
	s.add("Checkpoint", string(job.Checkpoint))
	s.add("Result", string(job.Result))
	if n := len(job.Errors); n == 0 || job.Errors[n-1].Error != job.LastError {
		s.add("Last error", job.LastError)
	}
	for _, e := range job.Errors {
		label := fmt.Sprint("Attempt ", e.Attempt)
		if e.Attempt == 0 {
			label = "No attempt"
		}
		s.WriteString("\n")
		s.add(label, fmt.Sprintf("%s on %s\n%s", localTime(e.FailedAt), printable(e.Worker), e.Error))
	}
	return s.String()
}

func localTime(t time.Time) string { return timeCell(t.Local()) }
