//go:build stores

package integration

import (
	"crypto/rand"
	"hash/crc32"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/cmd/cloakroom/bench"
	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
	"github.com/cloakroom-mq/cloakroom/internal/wire"
)

// Each of these does a fixed amount of work: run them with -benchtime 1x.

func measureWorkload(b *testing.B, d *daemon.Daemon, name string) float64 {
	workloads, err := bench.Workloads(name)
	check(b, err)
	run := bench.Comparison{
		Contenders: []bench.Contender{{Name: d.Address, Driver: bench.GoClient{URL: d.URL()}}},
		Rounds:     1, Duration: 2 * time.Second, Progress: b.Logf,
	}
	result, err := run.Run(b.Context(), workloads[0])
	check(b, err)
	return result.Figures[0].Median
}

// BenchmarkStoreEncryption takes turns between two brokers on the local store, and reports the medians.
func BenchmarkStoreEncryption(b *testing.B) {
	plain, encrypted := binary(b).Start(b), binary(b).Start(b, "--blob-key-file", newKeyFile(b))
	var rates [2][]float64
	for range 3 {
		for i, d := range []*daemon.Daemon{plain, encrypted} {
			rates[i] = append(rates[i], measureWorkload(b, d, "large"))
			eventually(b, "the run's packs to be deleted", func() bool {
				files, err := os.ReadDir(d.Data + "/blobs")
				return err == nil && len(files) == 0
			})
		}
	}
	slices.Sort(rates[0])
	slices.Sort(rates[1])
	b.ReportMetric(rates[0][1], "plain-MB/s")
	b.ReportMetric(rates[1][1], "encrypted-MB/s")
	b.ReportMetric(100*rates[1][1]/rates[0][1], "%-kept")
}

// BenchmarkStoreRequests counts what the medium workload asks of S3. A deletion counts as a read.
func BenchmarkStoreRequests(b *testing.B) {
	setStoreCredentials(b)
	server := startSeaweedFS(b)
	var writes, reads, deletes, written, packs atomic.Int64
	proxy := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: server.address})
	counter := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if strings.Contains(r.URL.Path, "/pack.") {
			packs.Add(map[string]int64{http.MethodPut: 1, http.MethodDelete: -1}[r.Method])
		}
		switch r.Method {
		case http.MethodPut, http.MethodPost:
			writes.Add(1)
			written.Add(r.ContentLength)
		case http.MethodDelete:
			deletes.Add(1)
		default:
			reads.Add(1)
		}
		proxy.ServeHTTP(w, r)
	}))
	b.Cleanup(counter.Close)
	d := binary(b).Start(b, "--blob-store", server.url(counter.Listener.Addr().String(), rand.Text()))
	b.ReportMetric(measureWorkload(b, d, "medium"), "MB/s")
	eventually(b, "the packs to be deleted", func() bool { return packs.Load() <= 0 })
	messages := float64(written.Load() >> 16)
	b.ReportMetric(messages/float64(writes.Load()), "msgs/write")
	b.ReportMetric(messages/float64(reads.Load()+deletes.Load()), "msgs/read")
}

// BenchmarkStoreMemory passes a 4 GiB body through each remote store. It needs Linux.
func BenchmarkStoreMemory(b *testing.B) {
	setStoreCredentials(b)
	for _, kind := range storeServers {
		b.Run(kind.name, func(b *testing.B) {
			server := kind.start(b)
			d := binary(b).Start(b, "--blob-store", server.url(server.address, rand.Text()))
			passHugeBody(b, d, 4<<30)
			status, err := os.ReadFile("/proc/" + strconv.Itoa(d.PID()) + "/status")
			check(b, err)
			peak, err := strconv.ParseFloat(string(regexp.MustCompile(`VmHWM:\s*(\d+) kB`).FindSubmatch(status)[1]), 64)
			check(b, err)
			b.ReportMetric(peak/1024, "peak-RSS-MiB")
		})
	}
}

// passHugeBody publishes a body and consumes it, over AMQP, without ever holding it.
func passHugeBody(b *testing.B, d *daemon.Daemon, size int64) {
	conn, err := net.Dial("tcp", d.Address)
	check(b, err)
	defer conn.Close()
	out := net.Buffers{
		[]byte(wire.ProtocolHeader),
		method(0, &wire.ConnectionStartOk{Mechanism: "PLAIN", Response: "\x00guest\x00guest", Locale: "en_US"}),
		method(0, &wire.ConnectionTuneOk{ChannelMax: 1, FrameMax: wire.DefaultFrameMax}),
		method(0, &wire.ConnectionOpen{VirtualHost: "/"}),
		method(1, &wire.ChannelOpen{}),
		method(1, &wire.QueueDeclare{Queue: "q", Durable: true}),
		method(1, &wire.BasicConsume{Queue: "q"}),
		announce("q", uint64(size)),
	}
	check(b, second(out.WriteTo(conn)))
	sent, received, piece := crc32.NewIEEE(), crc32.NewIEEE(), noise(1<<20)
	for left := size; left > 0; left -= int64(len(piece)) {
		_, _ = rand.Read(piece[:8]) // it cannot fail
		_, _ = sent.Write(piece)
		check(b, second(conn.Write(wire.AppendBody(nil, 1, piece, wire.DefaultFrameMax))))
	}
	for in, left := wire.NewReader(conn), size; left > 0; {
		frame, err := in.Next()
		if check(b, err); frame.Type == wire.FrameBody {
			_, _ = received.Write(frame.Payload)
			left -= int64(len(frame.Payload))
		}
	}
	if sent.Sum32() != received.Sum32() {
		b.Fatal("the body has changed")
	}
}
