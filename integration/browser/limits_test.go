//go:build browser

package browser

import (
	"strings"
	"testing"
)

func TestLimitsAreSetAndNoticedAndUploadsDeleted(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.api("POST", "blobs/%2F", strings.Repeat("x", 9<<10))
	s.visit("limits")
	s.click("Edit")
	s.fill("max-bytes", "10 KiB")
	s.click("Save")
	s.sees("The limits were saved", "9.0 KiB of 10.0 KiB", "90%")
	s.visit("")
	s.sees("Near a limit", "uses 9216 of its max-bytes of 10240")

	s.visit("limits")
	s.click("Delete all", "Delete")
	s.sees("Deleted 1 upload", "0 B of 10.0 KiB")

	s.api("PUT", "operator-policies/%2F/cap", `{"pattern":".*","definition":{"max-length":5}}`)
	s.click("cap")
	s.fill("Pattern", "^jobs")
	s.click("Save")
	s.sees("Operator policies of", "^jobs")
	equal(t, "the ordinary policies", s.api("GET", "policies", ""), `[]`)
}

func TestAFormOfLimitsSaysWhichWereSavedBeforeOneFailed(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.visit("limits")
	s.click("Edit")
	s.fill("max-bytes", "1 GiB")
	s.fill("max-queues", "many")
	s.fill("max-connections", "9")
	s.click("Save")
	s.sees("max-queues: want a whole number", "Saved, and in effect: max-bytes.", "Not tried: max-connections.")
}

func TestDeletingAVirtualHostCountsAStreamsMessagesOnce(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.api("PUT", "queues/%2F/events", `{"durable":true,"arguments":{"x-queue-type":"stream"}}`)
	s.send("events", "hello")
	s.visit("users")
	s.sees("Virtual hosts", "Description")
	eval[bool](s.tab, `() => ([...document.querySelectorAll("tbody button")].at(-1).click(), true)`)
	s.sees("1 message in 1 queue", "0 journal entries")
}
