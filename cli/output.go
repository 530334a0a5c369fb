package cli

import (
	"encoding/json"
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"
	"unicode"

	"github.com/rivo/uniseg"
	"github.com/spf13/cobra"

	"github.com/quern-queue/quern/internal/timetext"
)

// reports gives cmd the flag --json, and returns the function that prints its result in the form asked for.
func reports[T any](cmd *cobra.Command, plain func(result T) string) (report func(result T) error) {
	asJSON := cmd.Flags().Bool("json", false, "print the result as JSON")
	return func(result T) error {
		if *asJSON {
			encoded, err := json.Marshal(result)
			if err != nil {
				return err
			}
			// What JSON leaves raw can only be inside a string, where an escape means the same.
			_, err = io.WriteString(cmd.OutOrStdout(), escaped(string(encoded), func(r rune) string { return fmt.Sprintf(`\u%04x`, r) })+"\n")
			return err
		}
		_, err := io.WriteString(cmd.OutOrStdout(), plain(result))
		return err
	}
}

// printable spells out whatever could move a terminal's cursor or reorder its text.
func printable(text string) string {
	return escaped(text, func(r rune) string { return strings.Trim(strconv.QuoteRuneToASCII(r), "'") })
}

func escaped(text string, escape func(rune) string) string {
	var out strings.Builder
	for _, r := range text {
		if unicode.IsControl(r) || unicode.In(r, unicode.Bidi_Control, unicode.Zl, unicode.Zp) {
			out.WriteString(escape(r))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

func oneLine(text string) string {
	return printable(strings.NewReplacer("\n\n", " ", "\n\t", " ", "\n", "; ").Replace(strings.TrimSpace(text)))
}

// table lines up cells by the width that they take in a terminal.
type table struct {
	rows   [][]string
	widths []int
	right  []bool // the column holds numbers
}

// figure is a cell that lines up as a number does.
type figure string

func newTable(headings ...any) *table {
	t := &table{widths: make([]int, len(headings)), right: make([]bool, len(headings))}
	t.add(headings...)
	return t
}

func (t *table) add(cells ...any) {
	row := make([]string, len(cells))
	for i, cell := range cells {
		row[i] = printable(fmt.Sprint(cell))
		t.widths[i] = max(t.widths[i], uniseg.StringWidth(row[i]))
		switch cell.(type) {
		case int64, figure:
			t.right[i] = true
		}
	}
	t.rows = append(t.rows, row)
}

func (t *table) String() string {
	var out strings.Builder
	for _, row := range t.rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			padding := strings.Repeat(" ", t.widths[i]-uniseg.StringWidth(cell))
			if cells[i] = cell + padding; t.right[i] {
				cells[i] = padding + cell
			}
		}
		out.WriteString(strings.TrimRight(strings.Join(cells, "  "), " ") + "\n")
	}
	return out.String()
}

func yesNo(b bool) string {
	if b {
		return "yes"
	}
	return "no"
}

func timeCell(t time.Time) string {
	if t.IsZero() {
		return "-"
	}
	return t.Format(time.RFC3339)
}

func secondsCell(seconds float64) string {
	return timetext.FormatDuration(time.Duration(seconds * float64(time.Second)))
}

func limitCell(n int) string {
	if n == 0 {
		return "-"
	}
	return strconv.Itoa(n)
}

func plural(n int64, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
