package cli

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"github.com/spf13/pflag"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/internal/excerpt"
	"github.com/quern-queue/quern/internal/timetext"
)

func (s *session) jobsCommand() *cobra.Command {
	cmd := group("jobs", "List, show, retry, cancel, bury and delete jobs")
	cmd.AddCommand(s.jobsListCommand(), s.jobsShowCommand(),
		s.jobsChangeCommand(jobsChange{"retry", "retried", false, (*admin.Admin).Retry,
			"Give failed, buried or cancelled jobs fresh attempts, and run delayed ones now", "failed jobs", "--kind send_mail --error timeout --limit 100"}),
		s.jobsChangeCommand(jobsChange{"cancel", "cancelled", true, (*admin.Admin).Cancel,
			"Call jobs off; a running one's context ends within two seconds", "jobs that wait or run", "--queue mail --dry-run"}),
		s.jobsChangeCommand(jobsChange{"bury", "buried", false, (*admin.Admin).Bury,
			"Set waiting or failed jobs aside until they are retried", "jobs that wait", "--kind send_mail"}),
		s.jobsChangeCommand(jobsChange{"delete", "deleted", true, (*admin.Admin).Delete,
			"Delete jobs that are not running, with their errors and results", "all jobs that are not running", "--status failed --until 30d --yes"}))
	return cmd
}

var filterFlagNames = []string{"queue", "kind", "status", "batch", "error", "params", "since", "until"}

// filterFlags declares the flags that pick jobs, and returns the function that reads them.
func filterFlags(flags *pflag.FlagSet) func(context.Context, *admin.Admin) (admin.Filter, error) {
	var filter admin.Filter
	flags.StringVar(&filter.Queue, "queue", "", "only this `queue`")
	flags.StringVar(&filter.Kind, "kind", "", "only this `kind`")
	statuses := flags.StringSlice("status", nil, "only these `statuses`")
	batch := flags.String("batch", "", "only the jobs of this `batch`: an id, or the newest of a name")
	flags.StringVar(&filter.Error, "error", "", "only jobs whose last error contains this `text`, in any case")
	flags.StringVar(&filter.Params, "params", "", "only jobs whose params contain this `text`, in any case")
	times := map[string]*time.Time{"since": &filter.Since, "until": &filter.Until}
	flags.String("since", "", "only jobs whose status changed at or after this `time`, or within this duration")
	flags.String("until", "", "only jobs whose status changed before this `time`, or over this duration ago")
	onlyOnce(flags, "queue", "kind", "batch", "error", "params", "since", "until")

	return func(ctx context.Context, a *admin.Admin) (_ admin.Filter, err error) {
		for _, name := range filterFlagNames {
			// An unset shell variable must not widen a delete to every job.
			if text := flags.Lookup(name).Value.String(); flags.Changed(name) && (text == "" || name == "status" && len(*statuses) == 0) {
				return filter, misusef("--%s is empty", name)
			}
		}
		for _, text := range *statuses {
			status := quern.Status(strings.ToLower(strings.TrimSpace(text)))
			if !slices.Contains(quern.Statuses(), status) {
				return filter, misusef("%q is no status: it must be one of %s", text, quern.Statuses())
			}
			filter.Statuses = append(filter.Statuses, status)
		}
		for name, target := range times {
			text := flags.Lookup(name).Value.String()
			if _, err := strconv.ParseFloat(strings.TrimSpace(text), 64); err == nil {
				return filter, misusef("--%s: %s could be a date or seconds: write a time as 2027-02-18, or a duration as %[2]ss", name, text)
			} else if ago, err := timetext.ParseDuration(text); err == nil {
				*target = time.Now().Add(-ago)
			} else if *target, err = timetext.ParseTime(text, time.Local); err != nil && text != "" {
				return filter, misusef("--%s: %w, or give a duration such as 2h", name, err)
			}
		}
		if *batch != "" {
			filter.BatchID, err = a.FindBatch(ctx, *batch)
		}
		return filter, err
	}
}

func (s *session) jobsListCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "list",
		Short: "List jobs, newest first",
		Long: `List jobs, newest first. With --status or --queue it goes status by status, the latest change first.

Those two use the index. Other filters are tried on one job after another for a fraction of a second; if that is not
enough the list says so, and --after goes on from there.`,
		Example: "  quern jobs list --status failed --since 2h --error timeout",
		Args:    cobra.NoArgs,
	}
	readFilter := filterFlags(cmd.Flags())
	limit := cmd.Flags().Int("limit", 50, fmt.Sprintf("jobs on a page, up to %d", admin.MaxPage))
	after := cmd.Flags().String("after", "", "go on from the `place` that the previous page gave")
	return adminCommand(s, cmd, func(page admin.Page) string {
		t := newTable("ID", "QUEUE", "KIND", "STATUS", "ATTEMPTS", "UPDATED", "PARAMS", "LAST ERROR")
		for _, job := range page.Jobs {
			t.add(job.ID, job.Queue, job.Kind, job.Status, int64(job.Attempts), localTime(job.UpdatedAt), excerpt.Of(job.Params.String(), 40), excerpt.Of(job.LastError, 70))
		}
		switch {
		case page.Partial:
			return t.String() + fmt.Sprintf("\nThe search stopped after scanning %d jobs. To go on, add --after %s\n", page.Scanned, page.Next)
		case page.Next != "":
			return t.String() + fmt.Sprintf("\nFor more, add --after %s\n", page.Next)
		}
		return t.String()
	}, func(ctx context.Context, a *admin.Admin, _ []string) (admin.Page, error) {
		filter, err := readFilter(ctx, a)
		if err != nil {
			return admin.Page{}, err
		}
		page, err := a.Jobs(ctx, filter, *limit, *after)
		return page, asMisuse(err)
	})
}

type jobsChange struct {
	verb, past string
	asksFirst  bool
	apply      func(*admin.Admin, context.Context, admin.Selection) (int64, error)

	short, byDefault, example string
}

func (s *session) jobsChangeCommand(c jobsChange) *cobra.Command {
	cmd := &cobra.Command{
		Use:   c.verb + " ID... | --all [filters]",
		Short: c.short,
		Long: c.short + `.

If an id is unknown or its job is in the wrong status, nothing is changed. --all works through the jobs that the
filters pick, status by status, in short transactions. Without --status it picks ` + c.byDefault + ".",
		Example: fmt.Sprintf("  quern jobs %s 12 13\n  quern jobs %[1]s --all %s", c.verb, c.example),
	}
	var selection admin.Selection
	flags := cmd.Flags()
	readFilter := filterFlags(flags)
	all := flags.Bool("all", false, "every job that the filters pick")
	flags.Int64Var(&selection.Limit, "limit", 0, "with --all, stop after this many jobs")
	flags.BoolVar(&selection.DryRun, "dry-run", false, "only count the jobs")
	yes := flags.BoolP("yes", "y", false, "do not ask first")
	flags.Lookup("yes").Hidden = !c.asksFirst

	return adminCommand(s, cmd, counted.String, func(ctx context.Context, a *admin.Admin, args []string) (result counted, err error) {
		switch {
		case *all == (len(args) > 0):
			return result, misusef("give either jobs' ids, or --all with any filters")
		case !*all && (slices.ContainsFunc(filterFlagNames, flags.Changed) || flags.Changed("limit")):
			return result, misusef("filters and --limit go with --all, not with ids")
		case flags.Changed("limit") && selection.Limit < 1:
			return result, misusef("--limit must be at least 1")
		case *all:
			selection.All = new(admin.Filter)
			*selection.All, err = readFilter(ctx, a)
		default:
			selection.IDs, err = parseIDs(args)
		}
		if err == nil && *all && c.asksFirst && !*yes && !selection.DryRun {
			err = confirm(func() (string, error) {
				trial := selection
				trial.DryRun = true
				count, err := c.apply(a, ctx, trial)
				if selection.Limit = count; err == nil && count == 0 { // no more are changed than were agreed to
					err = errors.New("the filters pick no job")
				}
				return fmt.Sprintf("%s will be %s. Go on?", plural(count, "job"), c.past), err
			})
		}
		if err != nil {
			return result, err
		}
		result, err = tally(c.past, func(progress func(int64)) (int64, error) {
			selection.Progress = progress
			return c.apply(a, ctx, selection)
		})
		result.DryRun = selection.DryRun
		return result, err
	})
}
