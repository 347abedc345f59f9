//go:build !linux && !windows

package blobstore

func renameNew(from, to string) error { return linkNew(from, to) }
