// Package timetext reads durations and times as people write them.
package timetext

import (
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"
)

var (
	plainSeconds = regexp.MustCompile(`^[0-9]+(\.[0-9]+)?$`)
	leadingDays  = regexp.MustCompile(`^([0-9]+(?:\.[0-9]+)?)d(.*)$`)
)

// ParseDuration reads 90s, 30m, 1h30m, 7d or plain seconds. A day is 24 hours. It refuses a negative duration.
func ParseDuration(text string) (time.Duration, error) {
	plain := strings.ToLower(strings.TrimSpace(text))
	if plainSeconds.MatchString(plain) {
		plain += "s"
	} else if parts := leadingDays.FindStringSubmatch(plain); parts != nil {
		days, _ := strconv.ParseFloat(parts[1], 64) // the pattern has checked it
		plain = strconv.FormatFloat(days*24, 'f', -1, 64) + "h" + parts[2]
	}
	d, err := time.ParseDuration(plain)
	if err != nil || d < 0 {
		return 0, fmt.Errorf("%q is not a duration: write it as 90s, 30m, 7d or plain seconds", text)
	}
	return d, nil
}

// ParseTime reads RFC 3339, or "2006-01-02 15:04:05" in zone, where the seconds or the whole time may be left out.
// It refuses a wall time that the zone skips or repeats when its clocks change.
func ParseTime(text string, zone *time.Location) (time.Time, error) {
	plain := strings.Replace(strings.ToUpper(strings.TrimSpace(text)), " ", "T", 1)
	if t, err := time.Parse(time.RFC3339, plain); err == nil {
		return t, nil
	}
	for _, layout := range []string{"2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		t, err := time.ParseInLocation(layout, plain, zone)
		if err != nil {
			continue
		}
		wall, _ := time.Parse(layout, plain) // it has just parsed
		if t.Format(time.DateTime) != wall.Format(time.DateTime) || isRepeated(t) {
			return time.Time{}, fmt.Errorf("%q is skipped or repeated when the clocks change in %s: add the offset, as in %s", text, zone, t.Format(time.RFC3339))
		}
		return t, nil
	}
	return time.Time{}, fmt.Errorf(`%q is not a time: write it as 2027-02-18T01:01:01+08:00, or as "2027-02-18 01:01:01" in the local zone`, text)
}

// isRepeated reports whether another instant has the same wall time as t.
func isRepeated(t time.Time) bool {
	_, offset := t.Zone()
	for _, nearby := range []time.Time{t.Add(-24 * time.Hour), t.Add(24 * time.Hour)} {
		_, other := nearby.Zone()
		twin := t.Add(time.Duration(offset-other) * time.Second)
		if other != offset && twin.Format(time.DateTime) == t.Format(time.DateTime) {
			return true
		}
	}
	return false
}
