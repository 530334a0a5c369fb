// Package lists has the two operations on slices that package slices lacks.
package lists

import "slices"

// Map returns what convert makes of each item. It never returns nil, so that JSON has [] and not null.
func Map[T, U any](items []T, convert func(T) U) []U {
	converted := make([]U, len(items))
	for i, item := range items {
		converted[i] = convert(item)
	}
	return converted
}

// Distinct returns the ids in order, each once.
func Distinct(ids []int64) []int64 { return slices.Compact(slices.Sorted(slices.Values(ids))) }
