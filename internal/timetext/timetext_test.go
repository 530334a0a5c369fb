package timetext_test

import (
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern/internal/timetext"
)

func TestDurations(t *testing.T) {
	for text, want := range map[string]time.Duration{
		"90s": 90 * time.Second, "  30M\r\n": 30 * time.Minute, "7d": 168 * time.Hour, "1d12h": 36 * time.Hour, "0.5d": 12 * time.Hour,
		"45": 45 * time.Second, "0": 0, "1.5": 1500 * time.Millisecond,
	} {
		got, err := timetext.ParseDuration(text)
		require.NoError(t, err)
		require.Equal(t, want, got, text)
	}
	for _, text := range []string{"", "-1s", "soon", "1w", "1d5", "999999999d", "1,5s"} {
		_, err := timetext.ParseDuration(text)
		require.ErrorContains(t, err, "is not a duration", text)
	}
}

func TestTimes(t *testing.T) {
	berlin, err := time.LoadLocation("Europe/Berlin")
	require.NoError(t, err)
	for text, want := range map[string]string{
		"2027-02-18T01:01:01+08:00": "2027-02-17T17:01:01Z", "2027-02-18 01:01:01z": "2027-02-18T01:01:01Z",
		"2027-02-18 01:01:01": "2027-02-18T00:01:01Z", "2027-07-18 01:01": "2027-07-17T23:01:00Z", "2027-02-18": "2027-02-17T23:00:00Z",
	} {
		got, err := timetext.ParseTime(text, berlin)
		require.NoError(t, err)
		require.Equal(t, want, got.UTC().Format(time.RFC3339), text)
	}
	for text, want := range map[string]string{
		"2027-03-28 02:30:00": "skipped or repeated", "2027-10-31 02:30:00": "skipped or repeated",
		"01/02/2027": "is not a time", "2027-02-30": "is not a time",
	} {
		_, err := timetext.ParseTime(text, berlin)
		require.ErrorContains(t, err, want, text)
	}
}

func TestRatesAndDurationsReadBackAsPeopleWriteThem(t *testing.T) {
	for text, want := range map[string]string{
		"100/s": "100/s", "3/S": "3/s", "5/min": "5/m", "3/10s": "18/m", "1/d": "1/d", "0.5/s": "30/m", "7/h": "7/h", "None": "none",
	} {
		every, err := timetext.ParseRate(text)
		require.NoError(t, err)
		require.Equal(t, want, timetext.FormatRate(every))
	}
	for _, text := range []string{"", "100", "0/s", "-1/s", "1/0", "inf/s", "1/week", "2000000/s"} {
		_, err := timetext.ParseRate(text)
		require.ErrorContains(t, err, "is not a rate", text)
	}
	for _, text := range []string{"7d", "1d2h", "1h30m", "2m", "45s", "1.5s", "250ms", "0s"} {
		d, err := timetext.ParseDuration(text)
		require.NoError(t, err)
		require.Equal(t, text, timetext.FormatDuration(d))
	}
}
