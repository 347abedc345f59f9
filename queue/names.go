package queue

import (
	"strings"
)

// MaxName is the length in bytes of the longest name or key that AMQP can carry.
const MaxName = 255

// ErrorSuffix makes the name of the queue in which a queue's spent messages are parked.
const ErrorSuffix = ".error"

// ErrorQueueOf shortens a name that would be too long, and never returns the queue's own.
func ErrorQueueOf(name string) string {
	if len(name)+len(ErrorSuffix) <= MaxName {
		return name + ErrorSuffix
	}
	shortened := strings.ToValidUTF8(name[:MaxName-len(ErrorSuffix)], "") + ErrorSuffix
	if shortened == name {
		return shortened[1:]
	}
	return shortened
}
