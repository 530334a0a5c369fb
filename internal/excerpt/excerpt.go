// Package excerpt shortens users' text for a line of a list.
package excerpt

import (
	"fmt"
	"strings"
)

// Of returns the start of a text's first line, of up to so many characters, and dots if there was more.
func Of(text string, length int) string {
	text = strings.TrimSpace(text)
	line, _, _ := strings.Cut(text, "\n")
	if cut := fmt.Sprintf("%.*s", length, line); cut != text {
		return cut + "..."
	}
	return text
}
