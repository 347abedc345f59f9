package broker

import (
	"runtime/debug"
	"strings"
)

const module = "github.com/cloakroom-mq/cloakroom"

// Version returns the release of Cloakroom that is linked into the program.
func Version() string {
	if info, ok := debug.ReadBuildInfo(); ok {
		for _, m := range append(info.Deps, &info.Main) {
			if version, tagged := strings.CutPrefix(m.Version, "v"); tagged && m.Path == module {
				return version
			}
		}
	}
	return "0.0.0-devel"
}
