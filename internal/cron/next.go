package cron

import "time"

// Next returns the first tick after t, in UTC.
//
// A tick at a fixed time of day comes once on every day: when the clocks skip its time, at the moment they change,
// and when they repeat it, the first time. A rhythmic one ignores the change. @every counts from 1970, so that all
// processes agree on its ticks.
func (s Spec) Next(t time.Time) time.Time {
	switch {
	case s.every > 0:
		period := int64(s.every / time.Second)
		return time.Unix((t.Unix()/period+1)*period, 0).UTC()
	case s.rhythmic:
		return s.nextInRhythm(t)
	}
	for wall := s.nextWall(t.UTC().Add(s.offset(t))); ; wall = s.nextWall(wall) {
		if tick := s.firstInstant(wall); tick.After(t) {
			return tick
		}
	}
}

// Latest returns the last tick that is not after t.
func (s Spec) Latest(t time.Time) time.Time {
	// Find a span that holds a tick, then halve it.
	span := time.Second
	for s.Next(t.Add(-span)).After(t) {
		span *= 2
	}
	from := t.Add(-span)
	for span /= 2; span >= time.Second; span /= 2 {
		if !s.Next(from.Add(span)).After(t) {
			from = from.Add(span)
		}
	}
	return s.Next(from)
}

// nextWall works on wall times, written as if they were UTC.
func (s Spec) nextWall(wall time.Time) time.Time {
	if next := s.fields.Next(wall); !next.IsZero() {
		return next
	}
	return s.fields.Next(wall.AddDate(4, 0, 0)) // the library looks five years ahead, and leap days can be eight apart
}

func (s Spec) offset(t time.Time) time.Duration {
	_, seconds := t.In(s.Zone).Zone()
	return time.Duration(seconds) * time.Second
}

// nextInRhythm looks in each period of constant offset in turn.
func (s Spec) nextInRhythm(t time.Time) time.Time {
	for within := t; ; {
		_, end := within.In(s.Zone).ZoneBounds()
		offset := s.offset(within)
		if s.everyHour() && within.In(s.Zone).IsDST() {
			january := time.Date(within.Year(), time.January, 1, 0, 0, 0, 0, time.UTC)
			standard := min(s.offset(january), s.offset(january.AddDate(0, 6, 0)))
			offset -= (offset - standard) % time.Hour // Lord Howe moves by half an hour
		}
		tick := s.nextWall(t.UTC().Add(offset)).Add(-offset)
		if end.IsZero() || tick.Before(end) {
			return tick
		}
		if !end.After(within) { // the bounds of a leap year's last day, past the zone's table, end before it
			end = within.Add(24 * time.Hour)
			if tick.Before(end) {
				return tick
			}
		}
		t, within = end.Add(-time.Second), end
	}
}

// firstInstant returns the first moment at which the zone's clocks show wall, or a later time.
func (s Spec) firstInstant(wall time.Time) time.Time {
	const day = 24 * time.Hour
	before, after := wall.Add(-s.offset(wall.Add(-day))), wall.Add(-s.offset(wall.Add(day)))
	for _, t := range []time.Time{before, after} {
		if t.Add(s.offset(t)).Equal(wall) {
			return t
		}
	}
	change, _ := before.In(s.Zone).ZoneBounds()
	return change.UTC()
}
