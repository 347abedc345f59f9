package queue

import (
	"math"
)

// None is the value of a number that is not set.
const None = -1

// NoLimit is a delivery limit that, unlike None, overrides the defaults.
const NoLimit = math.MaxInt64

// An Overflow is what a queue does at its length limit.
type Overflow string

// The values of x-overflow.
const (
	DropHead         Overflow = "drop-head"
	RejectPublish    Overflow = "reject-publish"
	RejectPublishDLX Overflow = "reject-publish-dlx"
)

// Settings is what arguments and policies have made of a queue. Times are milliseconds, and a number may be None.
type Settings struct {
	MessageTTL, Expires int64
	MaxLength, MaxBytes int64
	Overflow            Overflow
	MaxPriority         int64
	Prioritised         bool // MaxPriority was asked for
	SingleActive        bool
	GroupBy             GroupBy
	ConsumerTimeout     int64
	DedupWindow         int64

	DeadLetterExchange, DeadLetterKey *string
	Retry                             Retry
	// DefaultLimit is the delivery limit if neither the queue nor the consumer has one.
	DefaultLimit int64
}

// RetryFor returns the schedule for a consumer that may have asked for one of its own. The queue's wins.
func (s *Settings) RetryFor(consumer Retry) Retry {
	r := s.Retry
	if r.DelaysMillis == nil {
		r.DelaysMillis = consumer.DelaysMillis
	}
	if r.Limit == None {
		r.Limit = consumer.Limit
	}
	if r.Limit == None {
		r.Limit = s.DefaultLimit
	}
	return r
}

// HasLengthLimit reports whether the queue can be full.
func (s *Settings) HasLengthLimit() bool { return s.MaxLength != None || s.MaxBytes != None }

// Retry is what becomes of a message after a failed attempt.
type Retry struct {
	DelaysMillis []int64
	Limit        int64
}

// Tracked reports whether failed attempts are counted and recorded.
func (r Retry) Tracked() bool { return r.DelaysMillis != nil || r.Limit != None && r.Limit != NoLimit }

// spent reports whether so many failed attempts leave no retry.
func (r Retry) spent(attempts int64) bool { return r.Limit != None && attempts > r.Limit }

// delayMillis returns the wait after so many failed attempts.
func (r Retry) delayMillis(attempts int64) int64 {
	if len(r.DelaysMillis) == 0 {
		return 0
	}
	return r.DelaysMillis[min(attempts, int64(len(r.DelaysMillis)))-1]
}
