package outbox_test

import (
	"net/http"
	"strings"
	"testing"

	"github.com/cloakroom-mq/cloakroom/client"
)

func TestTheUploadsOfLaterMessagesDoNotKeepTheFirstOutOfAFullVirtualHost(t *testing.T) {
	t.Parallel()
	s := newScene(t, backends[0])
	// That is room for the queue and five uploads, and then for no message.
	request, err := http.NewRequestWithContext(s.ctx, http.MethodPut, s.broker.HTTP+"/api/vhost-limits/%2F/max-bytes", strings.NewReader(`{"value":100600}`))
	s.check(err)
	request.SetBasicAuth("guest", "guest")
	answer, err := http.DefaultClient.Do(request)
	s.check(err)
	s.check(answer.Body.Close())
	equal(t, "the limit is set", answer.StatusCode/100, 2)
	for n := range 6 {
		s.commit(toOrders, Order{n, client.Bytes(make([]byte, 20_000))})
	}
	stop := s.relay(s.box, s.client)
	s.await("the orders that fit", func() bool {
		count, err := s.client.Count(s.ctx, "orders")
		s.check(err)
		return count == 4
	})
	stop()
	equal(t, "orders", s.take("orders"), []int{0, 1, 2, 3})
}
