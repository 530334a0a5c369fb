package config

import (
	"bytes"
	"encoding/json"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/quern-queue/quern"
)

// params reads YAML as JSON, keeping the order of keys and every digit. A lone string must be JSON already.
func (v value) params() (quern.Raw, error) {
	if v.node.Kind != yaml.ScalarNode {
		return v.appendJSON(nil)
	}
	text, err := v.text()
	if err == nil && !json.Valid([]byte(text)) {
		err = v.errorf("expected a mapping, a list, or text that is JSON")
	}
	return bytes.TrimSpace([]byte(text)), err
}

func (v value) appendJSON(out []byte) (_ []byte, err error) {
	if v.exhausted() || len(out) > quern.MaxParamsBytes {
		return nil, v.errorf("%w", errExhausted)
	}
	switch v.node.Kind {
	case yaml.MappingNode:
		entries, err := v.entries()
		out = append(out, '{')
		for _, e := range entries {
			if err == nil {
				out, err = e.value.appendJSON(append(appendString(out, e.key.node.Value), ':'))
				out = append(out, ',')
			}
		}
		return append(bytes.TrimSuffix(out, []byte(",")), '}'), err
	case yaml.SequenceNode:
		out = append(out, '[')
		for _, item := range v.items() {
			if err == nil {
				out, err = item.appendJSON(out)
				out = append(out, ',')
			}
		}
		return append(bytes.TrimSuffix(out, []byte(",")), ']'), err
	}
	switch v.node.Tag {
	case nullTag:
		return append(out, "null"...), nil
	case "!!bool":
		return append(out, strings.ToLower(v.node.Value)...), nil
	case "!!int", "!!float":
		if !json.Valid([]byte(v.node.Value)) {
			return nil, v.errorf("%s could be text or a number: put it in quotes, or write the number plainly", v.node.Value)
		}
		return append(out, v.node.Value...), nil
	}
	text, err := v.text()
	return appendString(out, text), err
}

var jsonString = quern.Define[string]("string")

func appendString(out []byte, text string) []byte { return append(out, jsonString.New(text).Params...) }
