//go:build !linux

package admin

import (
	"context"
	"os"
)

// awaitReader returns at once: only Linux tells a pipe's writer how much is unread.
func awaitReader(context.Context, *os.File) error { return nil }
