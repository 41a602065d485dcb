// Package version says which build of Deputy this is.
package version

import (
	"cmp"
	"runtime/debug"
)

// release is set by the linker in release builds.
var release string

// String returns the release, else the module version that "go install" recorded.
func String() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return cmp.Or(release, info.Main.Version, "(devel)")
	}
	return cmp.Or(release, "(devel)")
}
