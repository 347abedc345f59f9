package settings

import (
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/wire/field"
)

func TestANegativeDeliveryLimitAndAZeroTimeoutInAPolicyAreNone(t *testing.T) {
	given := field.Table{}.Append("delivery-limit", field.Int64(-2)).Append("consumer-timeout", field.Int64(0))
	policy, warnings, err := ReadPolicy(given)
	if err != nil || len(warnings) != 1 {
		t.Fatalf("got %v, and the warnings %q", err, warnings)
	}
	q := ForQueue(Quorum, nil, policy, false)
	if retry := q.RetryFor(DefaultConsumer().Retry); retry.Tracked() || q.ConsumerTimeout != None {
		t.Errorf("got %+v, and a timeout of %d", retry, q.ConsumerTimeout)
	}
	if q := ForQueue(Quorum, field.Table{}.Append("x-consumer-timeout", field.Int64(5)), policy, false); q.ConsumerTimeout != 5 {
		t.Errorf("the argument's timeout became %d", q.ConsumerTimeout)
	}
}
