package cli

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/quern-queue/quern/admin"
	"github.com/quern-queue/quern/scheduler"
	"github.com/quern-queue/quern/worker"
)

type diagnosis struct {
	Findings []admin.Finding `json:"findings"`
}

func (d diagnosis) String() string {
	t := newTable("CHECK", "RESULT", "")
	for _, f := range d.Findings {
		level := string(f.Level)
		if f.Level == admin.Problem {
			level = strings.ToUpper(level)
		}
		if t.add(f.Check, level, f.Message); f.Cure != "" {
			t.add("", "", "-> "+f.Cure)
		}
	}
	return t.String()
}

func (s *session) doctorCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "doctor",
		Short: "Check the config, the server, the schema and the jobs, and give the cure for each problem",
		Long: `Check the config; the server's version, settings, durability and purge backlog; the schema; this account's
privileges; and the jobs, for ones that no worker will take or whose times look shifted by a zone.

It changes nothing, and exits with 1 if anything needs action, so it can be a monitoring check.`,
		Example: "  quern doctor --json",
		Args:    cobra.NoArgs,
	}
	report := reports(cmd, diagnosis.String)
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		ctx, cancel := context.WithTimeout(cmd.Context(), time.Minute)
		defer cancel()
		findings := []admin.Finding{s.checkConfig()}
		if db, err := s.db(); err == nil { // or checkConfig has said why not
			findings = append(findings, admin.New(db).Doctor(ctx)...)
		}
		problems := int64(0)
		for _, finding := range findings {
			if finding.Level == admin.Problem {
				problems++
			}
		}
		if err := report(diagnosis{findings}); err != nil || problems == 0 {
			return err
		}
		return fmt.Errorf("found %s", plural(problems, "problem"))
	}
	return cmd
}

// checkConfig does what "work" does before it connects.
func (s *session) checkConfig() admin.Finding {
	w, err := s.goWorker(worker.Config{})
	if err == nil {
		err = s.addConfigHandlers(w)
	}
	if err == nil && s.hasSchedules() {
		var sch *scheduler.Scheduler
		if sch, err = s.scheduler(w, s.file.Worker.Lease); err == nil {
			defer sch.Close()
		}
	}
	switch {
	case err != nil:
		return admin.Finding{Check: "config", Level: admin.Problem, Message: err.Error()}
	case s.file.Path == "":
		return admin.Finding{Check: "config", Level: admin.OK, Message: "there is no config file"}
	}
	return admin.Finding{Check: "config", Level: admin.OK, Message: fmt.Sprintf("%s has %s and %s",
		s.file.Path, plural(int64(len(s.file.Handlers)), "handler"), plural(int64(len(s.file.Schedules)), "schedule"))}
}
