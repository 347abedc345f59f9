package boltfile

import (
	"io/fs"
	"os"
)

// OpenSparse is os.OpenFile and then MakeSparse, for bbolt's option OpenFile.
func OpenSparse(name string, flag int, mode fs.FileMode) (*os.File, error) {
	f, err := os.OpenFile(name, flag, mode)
	if err == nil {
		MakeSparse(f)
	}
	return f, err
}
