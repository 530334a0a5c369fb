package node

import "time"

const (
	// suspectRescues is the number of rescues from which a job may be what kills its workers, and so runs alone.
	suspectRescues = 2
	// MaxRescues is the number of rescues after which a job is failed instead of being run again.
	MaxRescues = 5
)

func isSuspect(rescues int) bool { return rescues >= suspectRescues }

// solitude makes room for a suspect: the node stops claiming until it holds nothing.
//
// One long job would then idle all the other slots. So after a while the node gives up, passes suspects over for
// twice as long, and tries again with doubled patience. A suspect gets its turn, and other work two thirds of the time.
type solitude struct {
	patience  time.Duration
	waitUntil time.Time
	skipUntil time.Time
}

func newSolitude(lease time.Duration) solitude { return solitude{patience: lease / 5} }

// needed notes that a suspect is next in line while the node holds other jobs.
func (s *solitude) needed(now time.Time) {
	if now.Before(s.skipUntil) {
		return
	}
	s.waitUntil = now.Add(s.patience)
	s.skipUntil = s.waitUntil.Add(2 * s.patience)
	s.patience *= 2
}

// waiting reports whether the node should claim nothing for now.
func (s *solitude) waiting(now time.Time, held int) bool {
	if held == 0 && now.Before(s.waitUntil) {
		*s = solitude{patience: s.patience / 2} // it was patient enough
	}
	return now.Before(s.waitUntil)
}

// maxRescues is the limit for a claim's filter.
func (s *solitude) maxRescues(now time.Time, held int) int {
	if held > 0 && now.Before(s.skipUntil) {
		return suspectRescues - 1
	}
	return 0
}
