// Package timetext reads and writes durations, times and rates as people do.
package timetext

import (
	"fmt"
	"math"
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

// ParseRate reads a rate such as 100/s, 5/m, 1/d or 3/10s, and returns the time from one event to the next.
// "none" and "0" are 0.
func ParseRate(text string) (time.Duration, error) {
	plain := strings.ToLower(strings.TrimSpace(text))
	if plain == "none" || plain == "0" {
		return 0, nil
	}
	count, per, _ := strings.Cut(plain, "/")
	if unit, named := rateUnits[per]; named {
		per = unit
	}
	period, err := ParseDuration(per)
	if n, _ := strconv.ParseFloat(count, 64); err == nil && plainSeconds.MatchString(count) && n > 0 {
		if every := math.Ceil(float64(period) / n); every >= float64(time.Microsecond) && every < 1<<62 {
			return time.Duration(every), nil
		}
	}
	return 0, fmt.Errorf("%q is not a rate: write it as 100/s, 5/m, 20/h or 3/10s, up to 1000000/s, or none", text)
}

var rateUnits = map[string]string{
	"s": "1s", "sec": "1s", "second": "1s", "m": "1m", "min": "1m", "minute": "1m", "h": "1h", "hour": "1h", "d": "1d", "day": "1d",
}

// FormatRate is the inverse of ParseRate, to four digits.
func FormatRate(every time.Duration) string {
	if every <= 0 {
		return "none"
	}
	var rate float64
	var unit string
	for _, unit = range []string{"s", "m", "h", "d"} {
		period, _ := ParseDuration(rateUnits[unit])
		rate, _ = strconv.ParseFloat(fmt.Sprintf("%.4g", float64(period)/float64(every)), 64)
		if rate >= 100 || rate == math.Trunc(rate) {
			break
		}
	}
	return strconv.FormatFloat(rate, 'f', -1, 64) + "/" + unit
}

// FormatDuration writes a duration for people, in its two largest units, as in 7d, 1h30m, 45s or 250ms.
func FormatDuration(d time.Duration) string {
	const day = 24 * time.Hour
	two := func(large time.Duration, largeName string, small time.Duration, smallName string) string {
		if d%large < small {
			return fmt.Sprint(int64(d/large), largeName)
		}
		return fmt.Sprintf("%d%s%d%s", d/large, largeName, d%large/small, smallName)
	}
	switch {
	case d >= day:
		return two(day, "d", time.Hour, "h")
	case d >= time.Hour:
		return two(time.Hour, "h", time.Minute, "m")
	case d >= time.Minute:
		return two(time.Minute, "m", time.Second, "s")
	case d >= 10*time.Second:
		return d.Truncate(time.Second).String()
	case d >= time.Second:
		return d.Truncate(100 * time.Millisecond).String()
	}
	return max(d, 0).Truncate(time.Millisecond).String()
}
