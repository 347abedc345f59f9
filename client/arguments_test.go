package client

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/settings"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
	"github.com/cloakroom-mq/cloakroom/journal"
)

func TestAQueueHasAFieldForEachArgumentOfTheBroker(t *testing.T) {
	p, err := Queue{
		Name: "q", Type: Quorum, Expires: time.Microsecond, MessageTTL: time.Second, MaxLength: 3, MaxLengthBytes: 4, Overflow: RejectPublishDLX,
		MaxPriority: 5, DedupWindow: 6 * time.Second, SingleActiveConsumer: true, ConsumerTimeout: 7 * time.Second,
		MaxAttempts: 1, RetryDelays: []time.Duration{0, 1500 * time.Millisecond, 2 * time.Minute, 48 * time.Hour}, DeadLetter: ToQueue("dead"),
		Journal: true, JournalMaxAge: 8 * time.Second, JournalMaxBytes: 9, JournalMaxBlobBytes: 10, GroupBy: "routing-key", MaxAge: time.Hour,
	}.plan()
	if err != nil {
		t.Fatal(err)
	}
	arguments := p.create.(*wire.QueueDeclare).Arguments
	var names []string
	for name := range arguments.All() {
		names = append(names, string(name))
	}
	if slices.Sort(names); !slices.Equal(names, settings.QueueArguments()) {
		t.Errorf("Queue's fields give\n%v, and the broker knows\n%v", names, settings.QueueArguments())
	}
	if err := settings.CheckQueue(arguments); err != nil {
		t.Fatal(err)
	}
	q := settings.ForQueue(settings.QueueType(arguments, ""), arguments, nil, false)
	retry := q.RetryFor(settings.DefaultConsumer().Retry)
	numbers := append([]int64{q.Expires, q.MessageTTL, q.MaxLength, q.MaxBytes, q.MaxPriority, q.DedupWindow, q.ConsumerTimeout, retry.Limit}, retry.DelaysMillis...)
	if !slices.Equal(numbers, []int64{1, 1000, 3, 4, 5, 6000, 7000, 0, 0, 1500, 120_000, 172_800_000}) ||
		q.Retention != (journal.Retention{MaxAgeMillis: 8000, AgeIsSet: true, MaxBytes: 9, MaxBlobBytes: 10}) ||
		*q.DeadLetterExchange != "" || *q.DeadLetterKey != "dead" {
		t.Errorf("the broker reads %+v", q)
	}
}

func TestOnlyANameCloseToAKnownOneIsAMisspelling(t *testing.T) {
	for name, meant := range map[string]string{
		"x-max-lenght": "x-max-length", "max-length": "x-max-length", "x_message_ttl": "x-message-ttl", "X-Overflow": "x-overflow",
		"x-dead-letter-exhange": "x-dead-letter-exchange", "maxLengthBytes": "x-max-length-bytes", "x-expiry": "x-expires", "x-retry-delay": "x-retry-delays",
	} {
		err := checkSpelling(map[string]any{name: 1}, Queue{}.settings())
		if !errors.Is(err, ErrInvalid) || !strings.HasSuffix(err.Error(), `"`+meant+`"?`) {
			t.Errorf("%s: got %v", name, err)
		}
	}
	for _, name := range append(settings.QueueArguments(), "", "owner", "x-queue-mode", "x-queue-version", "x-max-age", "x-dead-letter-strategy",
		"x-max-in-memory-length", "x-max-in-memory-bytes", "x-queue-leader-locator", "x-quorum-initial-group-size") {
		if err := checkSpelling(map[string]any{name: 1}, Queue{}.settings()); err != nil {
			t.Error(err)
		}
	}
}
