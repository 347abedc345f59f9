package api_test

import (
	"encoding/base64"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/view"
)

func TestAScheduleStopsVisiblyWhileItsUserMayNotWrite(t *testing.T) {
	c := start(t)
	c.create("exchanges/%2F/mine", `{"type":"fanout"}`)
	c.create("queues/%2F/q", "")
	c.bind("mine", "q/q", "")
	ann, bob := c.addUser("ann", "", "^mine$"), c.addUser("bob", "", "^amq")
	const path, body = "schedules/%2F/s", `{"cron":"@every 1h","exchange":"mine","payload":"tick"}`
	bob.want(http.StatusUnauthorized, "PUT "+path, body)
	ann.create(path, body)
	for _, request := range []string{"GET " + path, "DELETE " + path, "POST " + path + "/pause"} {
		bob.want(http.StatusUnauthorized, request, "")
	}
	bob.want(http.StatusUnauthorized, "PUT "+path, `{"cron":"@daily"}`)
	equal(t, len(get[[]view.Schedule](bob, "schedules")), 0)

	c.want(http.StatusNoContent, "DELETE permissions/%2F/ann", "")
	c.broker.Advance(time.Hour)
	equal(t, c.waiting("q"), "")
	c.want(http.StatusOK, "GET schedules", "", `"state":"stopped"`, "refused for user 'ann'")
	c.want(http.StatusOK, "GET attention", "", "schedule-stopped")
	c.want(http.StatusOK, "GET /metrics", "", `cloakroom_schedules{state="stopped"} 1`, "cloakroom_topology_holes 0")
	c.awaitLog("a schedule has stopped")

	c.create("permissions/%2F/ann", `{"configure":"","write":"^mine$","read":""}`)
	// Setting it again, like an election, has the leader read its next tick from the state.
	ann.want(http.StatusNoContent, "PUT "+path, body)
	c.broker.Advance(0)
	equal(t, c.waiting("q"), "")
	next := get[view.Schedule](ann, path).NextAt
	c.broker.Advance(time.Hour)
	equal(t, c.waiting("q"), "tick")
	equal(t, get[view.Schedule](ann, path).LastAt, next)
}

func TestABadScheduleIsRefusedWithTheReason(t *testing.T) {
	c := start(t)
	for body, reason := range map[string]string{
		`{}`: "cron", `{"cron":"* * *"}`: "5 fields", `{"cron":"@daily","timezone":"Mars"}`: "timezone", `{"cron":"@daily","time_zone":"Europe/Paris"}`: "timezone",
		`{"cron":"@daily","properties":{"user_id":"other"}}`: "user_id", `{"cron":"@daily","properties":{"expiration":"soon"}}`: "expiration",
		`{"cron":"@daily","payload":"!","payload_encoding":"base64"}`: "payload", `{"cron":"@daily","properties_base64":"AQ=="}`: "properties_base64",
	} {
		c.want(http.StatusBadRequest, "PUT schedules/%2F/s", body, reason)
	}
	c.want(http.StatusNotFound, "PUT schedules/%2F/s", `{"cron":"@daily","exchange":"missing"}`, "no exchange")
}

func TestSchedulesTravelInDefinitionsAndGoWithTheirVirtualHost(t *testing.T) {
	c := start(t)
	large := strings.Repeat("large", 2000)
	c.create("vhosts/v", "")
	c.create("queues/v/q", "")
	c.create("schedules/v/large", `{"cron":"@every 1h","routing_key":"q","payload":"`+large+`","properties":{"headers":{"n":1}}}`)
	c.create("schedules/v/paused", `{"cron":"@every 1h","routing_key":"q","paused":true}`)
	equal(t, get[view.BlobUsage](c, "blobs").Blobs, 1)
	var many []string
	for i := range 1500 { // more than one command imports, or removes
		many = append(many, fmt.Sprintf(`{"name":"%d","user":"guest","cron":"@every 1000h"}`, i))
	}
	c.want(http.StatusNoContent, "POST definitions/v", `{"schedules":[`+strings.Join(many, ",")+`]}`)
	exported := c.want(http.StatusOK, "GET definitions", "", large).body

	c.want(http.StatusNoContent, "DELETE vhosts/v", "")
	equal(t, len(get[[]view.Schedule](c, "schedules")), 0)
	equal(t, get[view.BlobUsage](c, "blobs").Blobs, 0)
	c.want(http.StatusNoContent, "POST definitions", exported)
	equal(t, decode[view.ImportReport](c, "POST definitions?dry_run=true", exported).Unchanged["schedules"], 1502)
	c.broker.Advance(time.Hour)
	equal(t, payloads(decode[[]view.Message](c, "POST queues/v/q/get", `{"count":9,"ackmode":"ack_requeue_false","encoding":"auto"}`)), large)
}

func TestALargePayloadIsShownAndExportedAsItWasSet(t *testing.T) {
	c := start(t)
	text := strings.Repeat("€\"\n<😀", 60_000) // its characters straddle the blocks of its pack
	payloads := map[string]view.ScheduleSettings{
		"text":   {Payload: text, PayloadEncoding: view.EncodingString},
		"binary": {Payload: base64.StdEncoding.EncodeToString([]byte(text + "\xff" + text)), PayloadEncoding: view.EncodingBase64},
		"cut":    {Payload: base64.StdEncoding.EncodeToString([]byte(text[:len(text)-1])), PayloadEncoding: view.EncodingBase64},
		"small":  {Payload: "small", PayloadEncoding: view.EncodingString},
	}
	for name, given := range payloads {
		given.Cron = "@daily"
		body, _ := json.Marshal(given)
		c.create("schedules/%2F/"+name, string(body))
	}
	type export struct{ Schedules []view.WholeSchedule }
	all := append(get[export](c, "definitions").Schedules, get[export](c, "definitions/%2F").Schedules...)
	for name := range payloads {
		all = append(all, get[view.WholeSchedule](c, "schedules/%2F/"+name), get[view.WholeSchedule](c, "schedules/%2F/"+name+"?columns=payload_encoding,payload,name"))
	}
	equal(t, len(all), 4*len(payloads))
	for _, got := range all {
		if want := payloads[got.Name]; got.Payload != want.Payload || got.PayloadEncoding != want.PayloadEncoding {
			t.Errorf("%s has %d bytes of %s, want %d of %s", got.Name, len(got.Payload), got.PayloadEncoding, len(want.Payload), want.PayloadEncoding)
		}
	}
	equal(t, get[view.WholeSchedule](c, "schedules/%2F/text?columns=name").Payload, "")
}

func TestWhatAScheduleSendsToKnowsThatItIsInUse(t *testing.T) {
	c := start(t)
	c.create("schedules/%2F/to-exchange", `{"cron":"@daily","exchange":"amq.topic","routing_key":"q"}`)
	c.create("schedules/%2F/to-queue", `{"cron":"@daily","routing_key":"q"}`)
	equal(t, get[[]view.Use](c, "exchanges/%2F/amq.topic/uses"), []view.Use{{Kind: "schedule", Name: "to-exchange", As: "destination"}})
	equal(t, get[[]view.Use](c, "queues/%2F/q/uses"), []view.Use{{Kind: "schedule", Name: "to-queue", As: "destination"}})
	equal(t, get[[]view.Use](c.addUser("ann", "management", "^q$"), "exchanges/%2F/amq.topic/uses"), []view.Use{})
}
