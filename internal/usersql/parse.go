// Package usersql runs SQL that users write: it binds :name placeholders, and turns rows into JSON params.
package usersql

import (
	"errors"
	"regexp"
	"slices"
	"strings"
)

// Statement is one statement, cut at its placeholders.
type Statement struct {
	// Verb is its first two words in upper case, as in "CREATE TABLE".
	Verb         string
	texts        []string // one more than placeholders
	placeholders []placeholder
}

type placeholder struct {
	name   string
	inList bool // it is all that stands between the brackets of an IN
}

// token matches what must not be read as plain SQL. sqlx's named parameters will not do, because they also take the
// colons of '12:00:00' and of comments.
var token = regexp.MustCompile(`(?s)` +
	`'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*"|` + "`[^`]*`|" + // quoted
	`/\*.*?\*/|#[^\n]*|--(?:[ \t\r][^\n]*|\n|$)|` + // comments
	`:[\p{L}_][\p{L}\p{N}_]*(?:\.[\p{L}\p{N}_]+)*|[;?'"` + "`" + `]|/\*`)

var (
	opensList  = regexp.MustCompile(`(?i)\bIN\s*\(\s*$`)
	closesList = regexp.MustCompile(`^\s*\)`)
)

// Parse splits text into statements at its semicolons.
func Parse(text string) ([]Statement, error) {
	var all []Statement
	var current Statement
	var sql, words strings.Builder // words is sql without its comments
	end := func() {
		if fields := strings.Fields(strings.ToUpper(words.String())); len(fields) > 0 {
			current.Verb = strings.Join(fields[:min(2, len(fields))], " ")
			current.texts = append(current.texts, sql.String())
			all = append(all, current)
		}
		current = Statement{}
		sql.Reset()
		words.Reset()
	}
	done := 0
	for _, at := range token.FindAllStringIndex(text, -1) {
		plain, found := text[done:at[0]], text[at[0]:at[1]]
		sql.WriteString(plain)
		words.WriteString(plain + " ")
		done = at[1]
		switch {
		case found == ";":
			end()
		case found == "?":
			return nil, errors.New("the SQL has a ? placeholder: write :name instead")
		case found == "/*" || len(found) == 1 && found != "#":
			return nil, errors.New("the SQL has a " + found + " that is never closed")
		case found[0] == ':':
			inList := opensList.MatchString(plain) && closesList.MatchString(text[done:])
			current.texts = append(current.texts, sql.String())
			current.placeholders = append(current.placeholders, placeholder{found[1:], inList})
			sql.Reset()
		default:
			sql.WriteString(found)
		}
	}
	sql.WriteString(text[done:])
	words.WriteString(text[done:])
	if end(); len(all) == 0 {
		return nil, errors.New("the SQL is empty")
	}
	return all, nil
}

var selects = regexp.MustCompile(`^(\(|(SELECT|WITH|TABLE|VALUES|CALL)\b)`)

// ParseSelect is Parse for text that must be one query.
func ParseSelect(text string) (Statement, error) {
	all, err := Parse(text)
	switch {
	case err != nil:
		return Statement{}, err
	case len(all) > 1:
		return Statement{}, errors.New("the SQL must be one SELECT, but has several statements")
	case !selects.MatchString(all[0].Verb):
		return Statement{}, errors.New("the SQL must be a SELECT, but begins with " + all[0].Verb)
	}
	return all[0], nil
}

// HasLineComment reports whether text has a comment that runs to the end of its line.
func HasLineComment(text string) bool {
	return slices.ContainsFunc(token.FindAllString(text, -1), func(found string) bool { return found[0] == '#' || found[0] == '-' })
}
