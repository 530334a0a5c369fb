package cli

import (
	"fmt"
	"os"
	"time"

	"golang.org/x/term"
)

const clearLine = "\r\x1b[K"

// progress shows a rising count on standard error, if that is a terminal.
type progress struct {
	format   string
	terminal bool
	shown    time.Time
}

func newProgress(format string) *progress {
	return &progress{format, term.IsTerminal(int(os.Stderr.Fd())), time.Now()}
}

func (p *progress) show(count int64) {
	if p.terminal && time.Since(p.shown) > 100*time.Millisecond {
		fmt.Fprintf(os.Stderr, clearLine+p.format, count)
		p.shown = time.Now()
	}
}

func (p *progress) end() {
	if p.terminal {
		fmt.Fprint(os.Stderr, clearLine)
	}
}
