package config

import (
	"maps"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/scheduler"
)

// Schedule is an entry of the section schedules.
type Schedule struct {
	schedule scheduler.Schedule
	kind     string
	params   quern.Raw
	options  []quern.Option

	onFinish, onSuccess string
}

// With returns the schedule. kind gives the defaults of the kind that it enqueues.
func (s Schedule) With(kind func(name string) quern.Kind[quern.Raw]) scheduler.Schedule {
	s.schedule.Task = kind(s.kind).New(s.params, s.options...)
	followUp := func(name string) *quern.Task {
		if name == "" {
			return nil
		}
		return new(kind(name).New(nil))
	}
	s.schedule.OnFinish, s.schedule.OnSuccess = followUp(s.onFinish), followUp(s.onSuccess)
	return s.schedule
}

var missedPolicies = map[string]scheduler.Missed{"once": scheduler.MissedOnce, "all": scheduler.MissedAll, "skip": scheduler.MissedSkip}

func readSchedule(name string, v value) (Schedule, error) {
	s := Schedule{schedule: scheduler.Schedule{Name: name}}
	known := fields{
		"cron":       into(&s.schedule.Cron, value.filled),
		"timezone":   into(&s.schedule.Timezone, value.text),
		"kind":       into(&s.kind, value.name),
		"params":     into(&s.params, value.params),
		"for_each":   into(&s.schedule.ForEach, value.sql),
		"on_finish":  into(&s.onFinish, value.name),
		"on_success": into(&s.onSuccess, value.name),
		"missed":     into(&s.schedule.Missed, oneOf(missedPolicies)),
		"overlap":    into(&s.schedule.SkipOverlap, oneOf(map[string]bool{"allow": false, "skip": true})),
	}
	maps.Copy(known, optionFields(&s.options))
	switch err := v.fields(known); {
	case err != nil:
		return s, err
	case s.schedule.Cron == "" || s.kind == "":
		return s, v.errorf("a schedule needs cron and kind")
	case s.params != nil && s.schedule.ForEach != "":
		return s, v.errorf("with for_each each row is a job's params: remove params, and select constants if you need them")
	}
	plain := func(name string) quern.Kind[quern.Raw] { return quern.Define[quern.Raw](name) }
	if err := s.With(plain).Validate(); err != nil {
		return s, v.errorf("%w", err)
	}
	return s, nil
}
