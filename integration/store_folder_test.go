package integration

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

func TestASharedFolderSurvivesACrashAndEndsEmpty(t *testing.T) {
	t.Parallel()
	crashAndConsume(t, sharedFolder(t))
}

func TestTwoBrokersShareAFolder(t *testing.T) {
	t.Parallel()
	shareWithAStranger(t, sharedFolder(t))
}

func TestBlobsMoveBetweenStoresAndOnlyTheRightOneStarts(t *testing.T) {
	t.Parallel()
	store := sharedFolder(t)
	d := binary(t).Start(t)
	c := dial(t, d.URL())
	queue, bodies := c.queue("q", nil), storedBodies()
	c.send(queue, bodies...)
	move := []string{"blobs", "move", "--data", d.Data, "--to", store.url}
	requireFailure(t, move, "in use")
	check(t, d.Stop())
	requireFailure(t, serveArgs(d.Data, "--blob-store", store.url), "cloakroom blobs move --data "+d.Data+" --from local --to "+store.url)
	requireFailure(t, []string{"blobs", "move", "--data", t.TempDir(), "--to", store.url}, "not a node's data directory")

	if output := requireSuccess(t, move...); !strings.Contains(output, "100%") {
		t.Errorf("no progress in:\n%s", output)
	}
	requireSuccess(t, move...) // a second time changes nothing
	equal(t, "bytes left in the old store", blobUse(t, d), 0)
	requireFailure(t, serveArgs(d.Data), store.url, "cloakroom blobs move")

	d.Flags = []string{"--blob-store", store.url}
	d.Restart(t)
	dial(t, d.URL()).expect(queue, bodies...)
	store.awaitEmpty()
}

func TestAStoreURLThatCannotWorkIsRefusedAndItsPasswordNotShown(t *testing.T) {
	t.Parallel()
	for url, saying := range map[string]string{
		"/mnt/blobs":                       "file:///DIR",
		"file://mnt/blobs":                 "three slashes",
		"file:///mnt/blobs?sync=false":     "no options",
		"memory":                           "would lose",
		"ftp://me:hunter2@127.0.0.1/blobs": "unknown kind of store",
		"s3://me:hunter2@blobs":            "credentials in the environment",
		"s3://blobs?secret=hunter2":        `no option "secret"`,
		"azblob://":                        "not of the form",
		"mongodb://me:hunter2%zz@/blobs":   "percent-encoded",
		"mongodb://me:x@/hunter2@db/blobs": "second @",
		"mongodb+srv://me:hunter2%zz@":     "malformed",
	} {
		if output := requireFailure(t, serveArgs(t.TempDir(), "--blob-store", url), "--blob-store", saying); strings.Contains(output, "hunter2") {
			t.Errorf("the password is shown: %s", output)
		}
	}
}

func TestWithAKeyNoBodyIsOnDiskInTheClear(t *testing.T) {
	t.Parallel()
	d := binary(t).Start(t, "--blob-key-file", newKeyFile(t), "--keep-unroutable", "--inline-threshold", "1MiB", "--log-level", "debug")
	c := dial(t, d.URL())
	bodies := storedBodies()[:5]
	graveyard, dead := c.sink("dead")
	waiting := c.queue("waiting", nil)
	audited := c.queue("audited", amqp.Table{"x-journal": true})
	expiring := c.queue("expiring", amqp.Table{"x-message-ttl": 1, "x-dead-letter-exchange": graveyard})
	discarding := c.queue("discarding", amqp.Table{"x-max-length": 1})
	for _, queue := range []string{waiting, audited, expiring, discarding} {
		c.send(queue, bodies...)
	}
	c.expect(audited, bodies...)
	c.awaitReady(dead, len(bodies))
	c.publish("", waiting, headed(secretMark, amqp.Table{"x-ignore-until": int64(1) << 45, "label": "<in the envelope>"}))
	tx := c.plainChannel()
	check(t, tx.Tx())
	check(t, tx.Publish("", "unroutable", false, false, text(secretMark)))
	check(t, tx.TxCommit())

	bodyFile, backup := filepath.Join(t.TempDir(), "body"), t.TempDir()
	check(t, os.WriteFile(bodyFile, []byte(secretMark), 0o600))
	requireSuccess(t, "blobs", "put", "--url", d.URL(), bodyFile)
	answer, err := http.Post("http://guest:guest@"+d.Address+"/api/exchanges/%2F/amq.default/publish", "application/json",
		strings.NewReader(`{"routing_key":"waiting","properties":{},"payload_encoding":"string","payload":"`+secretMark+`"}`))
	check(t, err)
	check(t, answer.Body.Close())
	requireSuccess(t, "backup", "--url", d.URL(), filepath.Join(backup, "backup"))
	equal(t, "backups with a body", filesWith(t, backup, secretMark), nil)
	equal(t, "backups with an envelope", len(filesWith(t, backup, "<in the envelope>")), 1)

	d.Kill() // all is still in the log
	equal(t, "files with a body", filesWith(t, d.Data, secretMark), nil)
	equal(t, "the search finds an envelope", len(filesWith(t, d.Data, "<in the envelope>")) > 0, true)
	d.Restart(t)
	c = dial(t, d.URL())
	c.expect(waiting, append(slices.Clone(bodies), secretMark)...)
	c.expect(dead, bodies...)
	c.expect("cloakroom.unroutable", secretMark)
	receive(t, c.consume(audited+";journal", nil), bodies...)
	check(t, d.Stop())
	equal(t, "files with a body after a checkpoint", filesWith(t, d.Data, secretMark), nil)
	equal(t, "a body is in the broker's log", strings.Contains(d.Logs(), secretMark), false)
}

func TestKeysRotateAndAWrongOneStopsTheStart(t *testing.T) {
	t.Parallel()
	keys := newKeyFile(t)
	requireFailure(t, []string{"keygen", keys}, "--rotate")
	d := binary(t).Start(t, "--blob-key-file", keys)
	c := dial(t, d.URL())
	queue := c.queue("q", nil)
	c.send(queue, "first key", "first key again")
	check(t, d.Stop())
	requireFailure(t, serveArgs(d.Data), "give --blob-key-file")
	requireFailure(t, serveArgs(d.Data, "--blob-key-file", newKeyFile(t)), "wrong key file")

	requireSuccess(t, "keygen", "--rotate", keys)
	d.Restart(t)
	c = dial(t, d.URL())
	c.send(queue, "second key")
	equal(t, "the older body", string(c.take(queue).Body), "first key")
	check(t, d.Stop())

	both, err := os.ReadFile(keys)
	check(t, err)
	lines, newest := strings.Split(string(both), "\n"), filepath.Join(t.TempDir(), "newest.key")
	check(t, os.WriteFile(newest, []byte("\ufeff"+lines[0]+"\r\n"+lines[1]+"\r\n"), 0o600)) // as Notepad saves it
	requireFailure(t, serveArgs(d.Data, "--blob-key-file", newest), "wrong key file", "cloakroom blobs move")
	requireSuccess(t, "blobs", "move", "--data", d.Data, "--to", "local", "--blob-key-file", keys)
	d.Flags = []string{"--blob-key-file", newest}
	d.Restart(t)
	dial(t, d.URL()).expect(queue, "first key again", "second key")
}
