// Package version says which build is running.
package version

import (
	"fmt"
	"runtime"
	"runtime/debug"
)

// release is set by the linker in a release build.
var release string

// Release returns the release's name, or failing that the module version that Go recorded.
func Release() string {
	if release != "" {
		return release
	}
	if info, ok := debug.ReadBuildInfo(); ok && info.Main.Version != "" && info.Main.Version != "(devel)" {
		return info.Main.Version
	}
	return "devel"
}

// String is what -V prints.
func String(program string) string {
	return fmt.Sprintf("%s %s (%s %s/%s)", program, Release(), runtime.Version(), runtime.GOOS, runtime.GOARCH)
}
