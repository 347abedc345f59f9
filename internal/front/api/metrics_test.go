package api_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/broker"
	"github.com/cloakroom-mq/cloakroom/broker/brokertest"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func TestMetricsTellDepthAgeLatencyAndBytes(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", `{"arguments":{"x-journal":true}}`)
	c.create("queues/%2F/%FF", "") // names that are not UTF-8, and collide as labels
	c.create("queues/%2F/%FE", "")
	c.send("amq.default", "q", strings.Repeat("x", 5000), "")
	c.take("q", "ack_requeue_false", 1)
	c.send("amq.default", "q", "old", "")
	c.broker.Advance(1000 * time.Minute)
	c.send("amq.default", "q", "urgent", `"priority":9`)
	const q = `{queue="q",vhost="/"} `
	c.want(http.StatusOK, "GET /metrics", "",
		"cloakroom_queue_messages_ready"+q+"2\n", "cloakroom_queue_oldest_message_age_seconds"+q+"600", "cloakroom_queue_journal_blob_bytes"+q+"5000\n",
		"cloakroom_messages_published_total 3\n", "cloakroom_messages_acked_total 1\n", `cloakroom_messages_discarded_total{reason="expired"} 0`,
		"cloakroom_confirm_seconds_count 3\n", "cloakroom_fsync_seconds_bucket", "cloakroom_blob_bytes 5000\n", "cloakroom_journal_entries 1\n",
		"cloakroom_leader 1\n", "go_goroutines")
}

func TestRatesAndHistoryFollowTraffic(t *testing.T) {
	c := start(t)
	c.create("queues/%2F/q", "")
	c.send("amq.default", "q", "m", "")
	// The sampler keeps real time, and gives no signal.
	for len(get[[]view.Sample](c, "history")) == 0 {
		time.Sleep(250 * time.Millisecond)
		c.send("amq.default", "q", "m", "")
	}
	sample, q := get[[]view.Sample](c, "history")[0], get[view.Queue](c, "queues/%2F/q")
	if sample.Messages == 0 || sample.Publish == 0 || sample.Publish > 5 || sample.ConfirmLatency.MeanMillis == 0 || q.MessageStats.PublishDetails.Rate == 0 {
		t.Fatalf("the sample is %+v, and the queue has %+v", sample, q.MessageStats)
	}
}

func TestProfilesStayOffTheDefaultMux(t *testing.T) {
	c := start(t)
	c.want(http.StatusOK, "GET /debug/pprof/", "", "heap")
	c.want(http.StatusOK, "GET /debug/pprof/goroutine?debug=1", "", "keepTime")
	_, pattern := http.DefaultServeMux.Handler(httptest.NewRequest(http.MethodGet, "/debug/pprof/heap", nil))
	equal(t, pattern, "")
}

func TestAFollowerAnswersForItselfAndPassesOnTheRest(t *testing.T) {
	t.Parallel()
	nodes := brokertest.NewCluster(t, 3)
	leader := nodes.Leader()
	follower := caller{t: t, base: nodes.HTTP[(leader+1)%3], user: "guest", password: "guest"}
	follower.create("queues/%2F/q", "")
	status := get[view.Cluster](follower, "cluster")
	equal(t, "http://"+status.Leader, nodes.HTTP[leader])
	equal(t, len(status.Members), 3)
	if text := follower.want(http.StatusOK, "GET /metrics", "", "cloakroom_leader 0\n", "cloakroom_has_leader 1\n").body; strings.Contains(text, "cloakroom_queue") {
		t.Fatal("a follower has series for queues, which a sum would count twice")
	}
	follower.want(http.StatusOK, "GET health/checks/node-is-quorum-critical", "")
	nodes.Stop((leader + 2) % 3)
	follower.want(http.StatusServiceUnavailable, "GET health/checks/node-is-quorum-critical", "", "2 of 3")
	follower.want(http.StatusOK, "GET attention", "", view.ProblemNodeDown)
}

func TestAnExpiringCertificateFailsItsCheck(t *testing.T) {
	key := must(ecdsa.GenerateKey(elliptic.P256(), rand.Reader))(t)
	template := &x509.Certificate{NotAfter: time.Now().AddDate(0, 0, 10), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	der := must(x509.CreateCertificate(rand.Reader, template, template, key.Public(), key))(t)
	c := start(t, brokertest.WithConfig(func(c *broker.Config) {
		c.TLS = &tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: key}}}
	}))
	c.roots = x509.NewCertPool()
	c.roots.AddCert(must(x509.ParseCertificate(der))(t))
	c.want(http.StatusOK, "GET health/checks/certificate-expiration/1/weeks", "")
	c.want(http.StatusServiceUnavailable, "GET health/checks/certificate-expiration/2/weeks", "", "expires")
	c.want(http.StatusOK, "GET health/checks/protocol-listener/amqps", "")
	c.want(http.StatusOK, "GET /metrics", "", "cloakroom_certificate_expiry_timestamp_seconds")
}
