//go:build !unix

package blobstore

import "io/fs"

// hasOneName cannot tell here, so no file is ever kept as a spare.
func hasOneName(fs.FileInfo) bool { return false }
