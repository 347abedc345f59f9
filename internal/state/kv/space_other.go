//go:build !linux

package kv

import (
	"errors"
	"os"

	"go.etcd.io/bbolt"
)

func release(*bbolt.DB) {}

func punchHole(*os.File, int64, int64) error { return errors.ErrUnsupported }

func holdBlocks(string) (free func()) { return func() {} }
