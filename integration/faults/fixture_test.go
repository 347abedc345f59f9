package faults

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/client"
	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
	"github.com/cloakroom-mq/cloakroom/internal/state/kv"
)

var newFixture = flag.String("fixture", "", "first write what this build stores to testdata/`NAME`.zip")

const (
	century  = 100 * 365 * 24 * 60 * 60 * 1000 // in milliseconds
	year9999 = 253402214400000
)

// largeBody has a pack of its own, and takes little room in the repository.
func largeBody() []byte { return bytes.Repeat([]byte("a large body "), 90_000) }

// makeFixture writes a data directory and a backup in which expectFixture finds all that it looks for.
func makeFixture(t *testing.T, to string) {
	root := t.TempDir()
	d := startOn(t, filepath.Join(root, "data"))
	defineFixture(t, d)
	fillFixture(t, d)
	fillLevel2(t, d)
	check(t, d.Stop())

	// A purge, a deletion and an import leave records that a broker would clear away at once.
	untidy := daemon.Patch(t,
		daemon.Edit{File: "internal/state/tidy.go", Old: "return m.meta.NextTidy, m.meta.NextTidy != 0", New: "return 0, false"},
		daemon.Edit{File: "internal/leader/removals.go", Old: "if l.dismantling ||", New: "if true ||"},
		daemon.Edit{File: "internal/leader/imports.go", Old: "if l.importing ||", New: "if true ||"},
	).Prepare(t)
	untidy.Data = d.Data
	untidy.Restart(t)
	expectHTTP(t, untidy, http.StatusNoContent, http.MethodDelete, "/api/queues/%2F/purged/contents", "")
	defer leaveUnfinished(t, untidy).Wait()
	run(t, 0, "backup", filepath.Join(root, "backup"), "--url", untidy.URL())
	untidy.Kill() // which leaves the last entries in the tail file. The backup has made a checkpoint
	expectEveryKindOfRecord(t, filepath.Join(d.Data, "state.db"))

	check(t, os.MkdirAll(filepath.Dir(to), 0o750))
	file, err := os.Create(to)
	check(t, err)
	archive := zip.NewWriter(file)
	check(t, errors.Join(archive.AddFS(os.DirFS(root)), archive.Close(), file.Close()))
}

func defineFixture(t *testing.T, d *daemon.Daemon) {
	for _, put := range [][2]string{
		{"cluster-name", `{"name":"fixture"}`},
		{"vhosts/other", `{"description":"another"}`},
		{"users/reader", `{"password":"secret","tags":"management"}`},
		{"permissions/other/reader", `{"configure":"","write":"","read":"^readable$"}`},
		{"policies/%2F/capped", `{"pattern":"^ordered$","definition":{"max-length":100}}`},
	} {
		if status, answer := call(d, http.MethodPut, "/api/"+put[0], strings.NewReader(put[1])); status/100 != 2 {
			t.Fatalf("%s: %s", put[0], answer)
		}
	}
	_, ch := dial(t, d, "purged", "deleted", "passing")
	for name, arguments := range map[string]amqp.Table{
		"ordered":    {"x-dedup-window": int64(century)},
		"waiting":    {"x-retry-delays": "36500d"},
		"journalled": {"x-journal": true, "x-journal-max-age": int64(century)},
	} {
		_, err := ch.QueueDeclare(name, true, false, false, false, arguments)
		check(t, err)
	}
	check(t, ch.ExchangeDeclare("sorter", "headers", true, false, false, false, nil))
	check(t, ch.QueueBind("ordered", "", "sorter", false, amqp.Table{"kind": int32(1)}))
}

func fillFixture(t *testing.T, d *daemon.Daemon) {
	_, ch := dial(t, d)
	text := func(queue, body string, headers amqp.Table) {
		publish(t, ch, queue, amqp.Publishing{Body: []byte(body), Headers: headers})
	}
	text("deleted", "deleted", nil)
	_, err := ch.QueueDelete("deleted", false, false, false)
	check(t, err)
	text("waiting", "in the year 9999", amqp.Table{"x-ignore-until": int64(year9999)})
	text("waiting", "failed once", nil)
	check(t, get(t, ch, "waiting").Nack(false, true))
	text("journalled", "first entry", nil)
	text("journalled", "second entry", amqp.Table{"x-app-specific": int32(7)})
	check(t, errors.Join(get(t, ch, "journalled").Ack(false), get(t, ch, "journalled").Ack(false)))
	entries, err := ch.Consume("journalled;journal", "", false, false, false, false, amqp.Table{"x-cursor": "audit"})
	check(t, err)
	check(t, await(t, "an entry", entries).Ack(false))

	text("ordered", "promoted", amqp.Table{"x-ignore-until": time.Now().Add(100 * time.Millisecond).UnixMilli()})
	get(t, ch, "ordered")
	l := newLedger()
	l.fill(t, ch, 12, func(n int) (string, int) { return map[bool]string{true: "ordered", false: "passing"}[n == 8], 5000 })
	shared := packsOf(t, d)
	l.drain(t, d, "passing")
	eventually(t, "a repack", func() bool {
		return !slices.ContainsFunc(packsOf(t, d), func(path string) bool { return slices.Contains(shared, path) })
	})
	publish(t, ch, "ordered", amqp.Publishing{MessageId: "seen", Body: largeBody()})
	var upload struct{ Claim string }
	check(t, json.Unmarshal([]byte(expectHTTP(t, d, http.StatusCreated, http.MethodPost, "/api/blobs/%2F", "an upload")), &upload))
	text("ordered", "attached", amqp.Table{"x-attachments": []any{upload.Claim}, "x-expires-at": int64(year9999)})
	publish(t, ch, "ordered", amqp.Publishing{Priority: 9, Body: []byte("urgent")})
	get(t, ch, "ordered")

	producer, err := client.Dial(t.Context(), d.URL())
	check(t, err)
	defer producer.Close()
	check(t, producer.Send(t.Context(), client.ToQueue("purged"), "purged"))
}

// expectEveryKindOfRecord follows the table in docs/formats.md.
func expectEveryKindOfRecord(t *testing.T, path string) {
	db, err := kv.Inspect(path)
	check(t, err)
	defer db.Close()
	var kinds []string
	db.Scan([]byte{0}, 0, func(key, _ []byte) bool {
		kind := string(key[:1])
		if kind == "q" || kind == "j" {
			kind += string(key[9:10])
		}
		kinds = append(kinds, kind)
		return true
	})
	slices.Sort(kinds)
	if got := strings.Join(slices.Compact(kinds), " "); got != "A B C D E F G H I J N O P Q R S T U V W X Y b d g i je jt l m n o p qd qe qg qh ql qm qt r s t u x y z" {
		t.Errorf("the state has these kinds of record: %s", got)
	}
}
