package cron_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern/internal/cron"
)

var changingZones = []string{"America/New_York", "Europe/Berlin", "America/Santiago", "Australia/Lord_Howe"}

func parse(t *testing.T, expression, zone string) cron.Spec {
	t.Helper()
	spec, err := cron.Parse(expression, zone)
	require.NoError(t, err)
	return spec
}

func ticks(spec cron.Spec, from string, count int) string {
	tick, _ := time.Parse(time.RFC3339, from)
	var all []string
	for range count {
		tick = spec.Next(tick)
		all = append(all, tick.In(spec.Zone).Format("01-02 15:04:05Z07:00"))
	}
	return strings.Join(all, ", ")
}

func TestAFixedTimeComesOnceOnEveryDayOfAYear(t *testing.T) {
	for _, zone := range changingZones {
		for minutes := 0; minutes < 24*60; minutes += 15 {
			spec := parse(t, fmt.Sprintf("%d %d * * *", minutes%60, minutes/60), zone)
			tick, moved := time.Date(2026, 12, 31, 23, 59, 59, 0, spec.Zone), 0
			for day := 1; day <= 365; day++ {
				previous := tick
				tick = spec.Next(tick).In(spec.Zone)
				require.Equal(t, day, tick.YearDay(), "%s at %d minutes: %s", zone, minutes, tick)
				if late := tick.Hour()*60 + tick.Minute() - minutes; late != 0 {
					require.True(t, late > 0 && late <= 60, "%s: %s", zone, tick)
					moved++
				}
				if day > 1 && minutes < 3*60 {
					require.True(t, spec.Latest(tick.Add(-time.Second)).Equal(previous), "%s: before %s", zone, tick)
				}
			}
			require.LessOrEqual(t, moved, 1)
		}
	}
}

func TestAnHourlyOrFasterScheduleKeepsItsRhythmAllYear(t *testing.T) {
	for _, zone := range changingZones {
		for expression, gap := range map[string]time.Duration{
			"0 * * * *": time.Hour, "45 0-23 * * *": time.Hour, "*/20 * * * *": 20 * time.Minute, "@hourly": time.Hour, "@every 50m": 50 * time.Minute,
		} {
			spec := parse(t, expression, zone)
			for _, year := range []int{2027, 2040} { // the second is a leap year past the end of the zones' tables
				for tick := spec.Next(time.Date(year, 1, 1, 0, 0, 0, 0, time.UTC)); tick.Year() == year; tick = tick.Add(gap) {
					if next := spec.Next(tick); next.Sub(tick) != gap {
						require.FailNow(t, "out of rhythm", "%s in %s: %s, then %s", expression, zone, tick, next)
					}
				}
			}
		}
	}
}

func TestTicksAroundClockChanges(t *testing.T) {
	newYork := func(expression string) cron.Spec { return parse(t, expression, "America/New_York") }
	require.Equal(t, "03-13 02:30:00-05:00, 03-14 03:00:00-04:00, 03-15 02:30:00-04:00", ticks(newYork("30 2 * * *"), "2027-03-13T00:00:00Z", 3))
	require.Equal(t, "11-07 01:30:00-04:00, 11-08 01:30:00-05:00", ticks(newYork("30 1 * * *"), "2027-11-07T00:00:00Z", 2))
	require.Equal(t, "11-08 01:30:00-05:00", ticks(newYork("30 1 * * *"), "2027-11-07T01:10:00-05:00", 1), "from within the repeated hour")
	require.Equal(t, "11-07 01:00:00-04:00, 11-07 01:30:00-04:00, 11-07 01:00:00-05:00, 11-07 01:30:00-05:00",
		ticks(newYork("*/30 1 * * *"), "2027-11-07T00:00:00Z", 4))
	require.Equal(t, "09-05 01:00:00-03:00", ticks(parse(t, "@daily", "America/Santiago"), "2027-09-04T12:00:00Z", 1))
	require.Equal(t, "01-01 06:00:00+05:30", ticks(parse(t, "@hourly", "Asia/Kolkata"), "2027-01-01T00:00:00Z", 1))
}

func TestExpressionsAsPeopleWriteThem(t *testing.T) {
	for expression, want := range map[string]string{ // 1 January 2027 is a Friday
		"0 3 * * 7":              "01-03 03:00:00Z, 01-10 03:00:00Z",
		"0 3 * * 6-7":            "01-02 03:00:00Z, 01-03 03:00:00Z",
		"0 3 * * SAT-Sun":        "01-02 03:00:00Z, 01-03 03:00:00Z",
		"0 3 * * 1-7/3":          "01-03 03:00:00Z, 01-04 03:00:00Z",
		"0 3 * * 0-7":            "01-01 03:00:00Z, 01-02 03:00:00Z",
		"0 3 * * 2,7":            "01-03 03:00:00Z, 01-05 03:00:00Z",
		"\t0  3 1 Feb,MAR *\r\n": "02-01 03:00:00Z, 03-01 03:00:00Z",
		"*/20 * * * * *":         "01-01 00:00:20Z, 01-01 00:00:40Z",
		"@Weekly":                "01-03 00:00:00Z, 01-10 00:00:00Z",
		"@every 90s":             "01-01 00:01:30Z, 01-01 00:03:00Z",
		"@EVERY 1d":              "01-02 00:00:00Z, 01-03 00:00:00Z",
	} {
		require.Equal(t, want, ticks(parse(t, expression, "UTC"), "2027-01-01T00:00:07Z", 2), expression)
	}
	leap := parse(t, "0 0 29 2 *", "UTC")
	require.Equal(t, 2104, leap.Next(time.Date(2096, 3, 1, 0, 0, 0, 0, time.UTC)).Year())
}

func TestBadExpressionsAreRefusedWithTheCause(t *testing.T) {
	for input, want := range map[[2]string]string{
		{"0 3 * * *", ""}:             "needs a timezone",
		{"0 */2 * * *", ""}:           "needs a timezone",
		{"* * * * mon", ""}:           "needs a timezone",
		{"@daily", ""}:                "needs a timezone",
		{"0 0 30 2 *", "UTC"}:         "never fires",
		{", * * * *", "UTC"}:          "never fires",
		{"CRON_TZ=UTC", ""}:           "not as a prefix",
		{"", ""}:                      "it is empty",
		{"0 3 * *", "UTC"}:            "expected 5 to 6 fields",
		{"60 * * * *", ""}:            "above maximum",
		{"0 0 * * 8", "UTC"}:          "above maximum",
		{"@every 10ms", ""}:           "whole number of seconds",
		{"@every", ""}:                "not a duration",
		{"0 9 * * monday", "UTC"}:     `"monday" is neither a number nor a name of three letters`,
		{"@reboot", ""}:               "unrecognized descriptor",
		{"* * * * *", "Mars/Olympus"}: "not a timezone",
		{"0 3 * * *", "Local"}:        "not a timezone",
	} {
		_, err := cron.Parse(input[0], input[1])
		require.ErrorContains(t, err, want, input)
	}
}
