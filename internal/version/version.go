// Package version says which release of Quern a program was built with.
package version

import (
	"runtime/debug"
	"sync"
)

const module = "github.com/quern-queue/quern"

// String returns the module's version, or "(devel)" for a build from a work tree.
var String = sync.OnceValue(func() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if m.Path == module && m.Version != "" {
				return m.Version
			}
		}
	}
	return "(devel)"
})
