package usersql

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
)

// Values holds valid JSON for each name.
type Values map[string]json.RawMessage

// Query is a statement with its values, ready for the driver.
type Query struct {
	SQL  string
	Args []any
}

// HasPlaceholders reports whether the statement needs any values.
func (s Statement) HasPlaceholders() bool { return len(s.placeholders) > 0 }

// Bind gives each placeholder its value.
//
// Text, and an object or an array as JSON text, goes to the driver as an argument. A number goes into the statement
// as the digits that it was written with: the driver has no exact type for decimals. An array that is alone in the
// brackets of an IN becomes the list.
func (s Statement) Bind(values Values) (Query, error) {
	var sql strings.Builder
	var args []any
	write := func(value json.RawMessage) {
		switch value[0] {
		case '"':
			var text string
			_ = json.Unmarshal(value, &text) // it is a valid JSON string
			args = append(args, text)
			sql.WriteString(" ? ")
		case '{', '[':
			args = append(args, string(value))
			sql.WriteString(" ? ")
		default: // a number, true, false and null are the same in SQL
			sql.WriteString(" " + string(value) + " ")
		}
	}
	for i, p := range s.placeholders {
		sql.WriteString(s.texts[i])
		value, err := values.at(p.name)
		if err != nil {
			return Query{}, err
		}
		if p.inList && value[0] == '{' {
			return Query{}, fmt.Errorf(":%s is the list of an IN, but its value is an object: make it an array", p.name)
		}
		var items []json.RawMessage
		if !p.inList || value[0] != '[' || json.Unmarshal(value, &items) != nil {
			write(value)
			continue
		}
		if len(items) == 0 {
			sql.WriteString("SELECT NULL FROM DUAL WHERE FALSE")
		}
		for j, item := range items {
			if j > 0 {
				sql.WriteString(",")
			}
			write(item)
		}
	}
	sql.WriteString(s.texts[len(s.placeholders)])
	return Query{sql.String(), args}, nil
}

// at follows a name such as params.id into nested objects.
func (values Values) at(name string) (value json.RawMessage, _ error) {
	for key := range strings.SplitSeq(name, ".") {
		if value != nil {
			values = nil
			_ = json.Unmarshal(value, &values) // what is not an object has no keys
		}
		if value = values[key]; value == nil {
			return nil, fmt.Errorf("the SQL uses :%s, which has no value (there are: %.500s)", name, names(values))
		}
	}
	return value, nil
}

func names(values Values) string {
	if len(values) == 0 {
		return "none"
	}
	return strings.Join(slices.Sorted(maps.Keys(values)), ", ")
}
