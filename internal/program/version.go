package program

import (
	"regexp"
	"runtime/debug"
	"strings"
)

// release is the newest entry of the changelog.
const release = "0.1.0"

// Version returns the release, with the commit if the Go toolchain recorded one: 0.1.0+5f3a9c1e7b20.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		return versionOf(info.Main.Version)
	}
	return release
}

// pseudoVersion ends the version that Go makes up for a commit without a tag.
var pseudoVersion = regexp.MustCompile(`\d{14}-([0-9a-f]{12}(?:\+dirty)?)$`)

func versionOf(module string) string {
	if match := pseudoVersion.FindStringSubmatch(module); match != nil {
		return release + "+" + strings.Replace(match[1], "+", ".", 1)
	}
	if tag, ok := strings.CutPrefix(module, "v"); ok {
		return tag
	}
	return release
}
