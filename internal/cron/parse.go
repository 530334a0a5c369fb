// Package cron turns a cron expression and a zone into instants.
//
// It uses robfig/cron to parse and to match wall times, but never in a zone with clock changes: there that library
// skips the missing hour and fires twice in the repeated one.
package cron

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"
	_ "time/tzdata" // so that zones work on a machine that has no zone files

	robfig "github.com/robfig/cron/v3"

	"github.com/quern-queue/quern/internal/timetext"
)

// Spec is a parsed expression in its zone.
type Spec struct {
	Zone *time.Location

	every  time.Duration // for @every; fields is then nil
	fields *robfig.SpecSchedule
	// rhythmic is set if the expression is about a rhythm and not about times of day.
	rhythmic bool
}

var parser = robfig.NewParser(robfig.SecondOptional | robfig.Minute | robfig.Hour | robfig.Dom | robfig.Month | robfig.Dow | robfig.Descriptor)

// Parse reads an expression. zone is an IANA name, and may be empty if the expression names no hour and no day.
func Parse(expression, zone string) (Spec, error) {
	spec, err := parse(expression, zone)
	if err != nil {
		return Spec{}, fmt.Errorf("cron expression %.100q: %w", expression, err)
	}
	return spec, nil
}

func parse(expression, zone string) (spec Spec, err error) {
	const longest = 1000
	if len(expression) > longest {
		return spec, fmt.Errorf("it is over the limit of %d characters", longest)
	}
	if spec.Zone, err = time.LoadLocation(zone); err != nil || zone == "Local" {
		return spec, fmt.Errorf("%q is not a timezone: use an IANA name, such as Asia/Shanghai or UTC, in that letter case", zone)
	}
	fields := strings.Fields(strings.ToLower(expression))
	switch {
	case len(fields) == 0:
		return spec, errors.New(`it is empty: write five fields, as in "0 3 * * *"`)
	case strings.Contains(fields[0], "="):
		return spec, errors.New("give its zone as the timezone, not as a prefix")
	case fields[0] == "@every":
		spec.every, err = timetext.ParseDuration(strings.Join(fields[1:], ""))
		if err == nil && (spec.every < time.Second || spec.every%time.Second != 0) {
			err = errors.New("@every needs a whole number of seconds, at least 1")
		}
		return spec, err
	case len(fields) >= 5:
		fields[len(fields)-1] = withSundayAsZero(fields[len(fields)-1])
	}
	parsed, err := parser.Parse(strings.Join(fields, " "))
	if err != nil {
		if before, _, found := strings.Cut(err.Error(), ": strconv"); found {
			err = fmt.Errorf("%q is neither a number nor a name of three letters", strings.TrimPrefix(before, "failed to parse int from "))
		}
		return spec, err
	}
	spec.fields = parsed.(*robfig.SpecSchedule)
	spec.fields.Location = time.UTC
	spec.rhythmic = spec.everyHour() || len(fields) >= 5 && strings.HasPrefix(fields[len(fields)-5], "*")

	f := spec.fields
	switch {
	case f.Second == 0 || f.Minute == 0 || spec.nextWall(time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC)).IsZero():
		return spec, errors.New("it never fires: no date matches it")
	case zone == "" && (!spec.everyHour() || !covers(f.Dom, 1, 31) || !covers(f.Month, 1, 12) || !covers(f.Dow, 0, 6)):
		return spec, errors.New("it names an hour or a day, so it needs a timezone, such as Asia/Shanghai or UTC")
	}
	return spec, nil
}

func (s Spec) everyHour() bool { return covers(s.fields.Hour, 0, 23) }

func covers(bits uint64, low, high int) bool {
	all := uint64(1)<<(high+1) - uint64(1)<<low
	return bits&all == all
}

var endsOnSunday = regexp.MustCompile(`^([1-7]|mon|tue|wed|thu|fri|sat)-(?:7|sun)(?:/([1-9]))?$|^0-7(?:/([1-9]))?$|^7$`)

// withSundayAsZero rewrites the weekdays of a crontab, where Sunday is also 7 and may end a range, for the parser.
func withSundayAsZero(field string) string {
	var days []string
	for part := range strings.SplitSeq(field, ",") {
		match := endsOnSunday.FindStringSubmatch(part)
		if match == nil {
			days = append(days, part)
			continue
		}
		first := slices.Index([]string{"sun", "mon", "tue", "wed", "thu", "fri", "sat"}, match[1])
		if first < 0 {
			first = int(part[0] - '0')
		}
		step, _ := strconv.Atoi(match[2] + match[3]) // 0 if there is none
		for day := first; day <= 7; day += max(step, 1) {
			days = append(days, strconv.Itoa(day%7))
		}
	}
	return strings.Join(days, ",")
}
