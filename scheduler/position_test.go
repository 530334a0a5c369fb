package scheduler

import (
	"errors"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/quern-queue/quern"
	"github.com/quern-queue/quern/internal/store"
)

const lease = 25 * time.Second

func at(clock string) time.Time {
	t, _ := time.Parse(time.DateTime, "2027-01-"+clock)
	return t
}

func daily(t *testing.T, expression string, missed Missed) *plan {
	t.Helper()
	p, err := compile(Schedule{Name: "s", Cron: expression, Timezone: "UTC", Missed: missed, Task: quern.Define[int]("k").New(0)})
	require.NoError(t, err)
	return p
}

// visit returns the ticks that a process which started at some time runs when it finds the row at now.
func visit(p *plan, row *store.Schedule, started, now string) (ran []string) {
	for row.Now = at(now); p.adopt(row, at(started), lease) && p.due(row, at(started)); p.pass(row, row.NextAt) {
		ran = append(ran, row.NextAt.Format("02 15:04"))
	}
	return ran
}

func TestMissedTicksFollowThePolicy(t *testing.T) {
	for missed, want := range map[Missed][]string{
		MissedOnce: {"04 03:00"}, MissedAll: {"02 03:00", "03 03:00", "04 03:00"}, MissedSkip: nil,
	} {
		p, row := daily(t, "0 3 * * *", missed), new(store.Schedule)
		require.Empty(t, visit(p, row, "01 12:00:00", "01 12:00:00"), "a new schedule owes nothing")
		require.Equal(t, want, visit(p, row, "04 12:00:00", "04 12:00:00"))
		require.Equal(t, []string{"05 03:00"}, visit(p, row, "04 12:00:00", "05 03:00:01"))
	}
}

func TestATickThatFailsIsRetriedEvenUnderSkip(t *testing.T) {
	p, row := daily(t, "0 3 * * *", MissedSkip), &store.Schedule{}
	visit(p, row, "01 00:00:00", "01 00:00:00")
	row.Now = at("01 03:00:00")
	for range 4 {
		failed(row, errors.New("boom"), 0)
	}
	require.Equal(t, 8*time.Second, wait(row))
	require.Empty(t, visit(p, row, "01 00:00:00", "01 03:00:07"))
	require.Equal(t, []string{"01 03:00"}, visit(p, row, "01 00:00:00", "01 03:00:08"))
}

func TestSkipStillRunsATickThatAPeerGaveUpMidway(t *testing.T) {
	p, row := daily(t, "0 3 * * *", MissedSkip), &store.Schedule{}
	visit(p, row, "01 00:00:00", "01 00:00:00")
	require.Equal(t, []string{"01 03:00"}, visit(p, row, "01 02:00:00", "01 03:00:20"))
}

func TestAChangedScheduleNeitherDoublesNorLosesATick(t *testing.T) {
	old, changed := daily(t, "0 3 * * *", MissedOnce), daily(t, "0 4 * * *", MissedOnce)
	const oldStart = "01 00:00:00"

	row := new(store.Schedule)
	visit(old, row, oldStart, oldStart)
	require.Equal(t, []string{"01 03:00"}, visit(old, row, oldStart, "01 03:00:00"))
	require.Empty(t, visit(changed, row, "01 10:00:00", "01 10:00:00"), "today's 04:00 was not missed")
	visit(changed, row, "01 10:00:00", "02 02:59:55")
	require.Empty(t, visit(old, row, oldStart, "02 03:00:00"), "the old definition yields while the new one lives")
	require.Equal(t, []string{"02 04:00"}, visit(changed, row, "01 10:00:00", "02 04:00:00"))

	visit(old, row, oldStart, "02 04:01:00") // the deploy was rolled back
	require.Equal(t, []string{"03 03:00"}, visit(old, row, oldStart, "03 03:00:00"))

	require.Equal(t, []string{"04 03:00"}, visit(changed, row, "04 03:00:30", "04 03:00:30"), "a tick that fell into the restart")
}
