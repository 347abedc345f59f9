package faults

import (
	"archive/zip"
	"bytes"
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/cloakroom-mq/cloakroom/integration/internal/daemon"
)

// Each archive in testdata is what one release stored. None is ever changed or removed: a release
// with a new format adds its own, with makeFixture.

func unpack(t *testing.T, fixture string) (data, backup string) {
	archive, err := zip.OpenReader(fixture)
	check(t, err)
	defer archive.Close()
	dir := t.TempDir()
	check(t, os.CopyFS(dir, archive))
	return filepath.Join(dir, "data"), filepath.Join(dir, "backup")
}

func TestWhatEarlierReleasesStoredOpensWhole(t *testing.T) {
	if *newFixture != "" {
		makeFixture(t, filepath.Join("testdata", *newFixture+".zip"))
	}
	t.Parallel()
	fixtures, _ := filepath.Glob("testdata/*.zip")
	if len(fixtures) == 0 {
		t.Fatal("there is no fixture")
	}
	for _, fixture := range fixtures {
		expect := func(t *testing.T, d *daemon.Daemon) {
			expectFixture(t, d)
			if filepath.Base(fixture) != "format1.zip" {
				expectLevel2(t, d)
			}
		}
		t.Run(fixture+"/state", func(t *testing.T) {
			dir, _ := unpack(t, fixture)
			run(t, 0, "verify", dir)
			expect(t, startOn(t, dir))
		})
		t.Run(fixture+"/log", func(t *testing.T) {
			dir, _ := unpack(t, fixture)
			check(t, os.Remove(filepath.Join(dir, "state.db"))) // so every command is applied again
			expect(t, startOn(t, dir))
		})
		t.Run(fixture+"/backup", func(t *testing.T) {
			dir := t.TempDir()
			_, backup := unpack(t, fixture)
			run(t, 0, "restore", backup, "--data", dir)
			expect(t, startOn(t, dir))
		})
	}
}

func expectFixture(t *testing.T, d *daemon.Daemon) {
	read := func(path string) string { return expectHTTP(t, d, http.StatusOK, http.MethodGet, "/api/"+path, "") }
	contains(t, read("cluster-name"), "fixture")
	contains(t, read("permissions/other/reader"), "^readable$")
	contains(t, read("queues/%2F/ordered"), `"policy":"capped"`)
	contains(t, read("queues/%2F/waiting"), `"messages_deferred":2`)
	contains(t, read("queues/%2F/waiting/messages?state=deferred"), "x-failures", "in the year 9999")
	contains(t, read("queues/%2F/purged"), `"messages":0`)
	contains(t, read("journals/%2F/journalled?app_specific=7"), "second entry")
	expectHTTP(t, d, http.StatusNotFound, http.MethodGet, "/api/queues/%2F/deleted", "")
	conn, _, err := connect("amqp://reader:secret@" + d.Address + "/other")
	check(t, err)
	hangUp(conn)

	_, ch := dial(t, d)
	publish(t, ch, "ordered", amqp.Publishing{MessageId: "seen", Body: []byte("a duplicate")})
	check(t, ch.Publish("sorter", "", false, false, amqp.Publishing{Headers: amqp.Table{"kind": int32(1)}, Body: []byte("routed")}))
	var attached amqp.Delivery
	for i, want := range [][]byte{[]byte("urgent"), []byte("promoted"), bodyOf(8, 5000), largeBody(), []byte("attached"), []byte("routed")} {
		got := get(t, ch, "ordered")
		if !bytes.Equal(got.Body, want) || i == 0 && !got.Redelivered {
			t.Fatalf("message %d is %.20q, redelivered %t; want %.20q", i, got.Body, got.Redelivered, want)
		}
		if got.Headers["x-attachments"] != nil {
			attached = got
		}
	}
	contains(t, read(fmt.Sprint("blobs/%2F/", attached.Headers["x-attachments"].([]any)[0])), "an upload")
	entries, err := ch.Consume("journalled;journal", "", true, false, false, false, amqp.Table{"x-cursor": "audit"})
	check(t, err)
	contains(t, string(await(t, "an entry", entries).Body), "second entry")
}

func TestADirectoryOfALaterFormatIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	d := binary(t).Prepare(t)
	d.Data, _ = unpack(t, "testdata/format1.zip")
	path := filepath.Join(d.Data, "state.db")
	stored, err := os.ReadFile(path)
	check(t, err)
	check(t, os.WriteFile(path, bytes.ReplaceAll(stored, []byte("records.v1"), []byte("records.v9")), 0o600))
	before := files(t, d.Data)
	if check(t, d.Launch()); d.Wait() == nil {
		t.Fatal("the broker ended with status 0")
	}
	contains(t, d.Logs(), path, "a later one")
	if !maps.EqualFunc(files(t, d.Data), before, bytes.Equal) {
		t.Error("the directory has changed")
	}
}
