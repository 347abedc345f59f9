//go:build !postgres

package outbox_test

var backends = []backend{sqliteBackend}
