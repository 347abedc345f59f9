//go:build !windows

package boltfile

import "os"

// MakeSparse reports whether the file's length now takes no room beyond what is written. Only Windows has to be asked.
func MakeSparse(*os.File) bool { return true }
