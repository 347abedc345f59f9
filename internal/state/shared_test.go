package state

import (
	"testing"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/journal"
	"github.com/cloakroom-mq/cloakroom/queue"
)

func TestAFanOutIsStoredOnceAndSoAreItsJournalEntries(t *testing.T) {
	s, body := newScene(t), make([]byte, 4000)
	c := &Change{Puts: []Put{putting(message.Envelope{Size: 4000, Body: body}, s.a, s.b)}}
	written := s.must(c).Spent.Size + s.must(journalling(s.a, 1)).Spent.Size
	s.expect("less than two copies", written < 4500, true)
	s.reopen()
	s.Lock()
	waiting, _ := s.Messages.Get(&s.Queues[s.b].Messages, queue.Position{Seq: 1})
	entry, _ := s.Entries.Get(&s.Journal("/", "a").Entries, 1)
	s.expect("envelopes", [][]byte{waiting.Envelope, entry.Envelope}, [][]byte{c.Puts[0].Envelope, c.Puts[0].Envelope})
	s.expect("arrival", waiting.ArrivedAt, s.clock)
	s.expect("the journal's bytes", s.Journal("/", "a").Entries.Bytes, int64(len(entry.Envelope)))
	s.Unlock()
	s.must(&Purge{Queue: s.b})
	s.must(&TendJournal{VHost: "/", Queue: "a", Purge: true})
	s.tidy(0)
	s.expect("records", s.records('m', 'n', 'q', 'j'), 0)
}

func TestACopyThatPartsFromAFanOutLeavesTheOthersTheirBlob(t *testing.T) {
	for name, part := range map[string]func(*scene, *Change){
		"edited": func(s *scene, c *Change) {
			s.must(&Change{Edits: []Edit{{Queue: s.a, Position: queue.Position{Seq: 1}, Attempts: 1, Envelope: c.Puts[0].Envelope}}})
			s.must(&Change{Takes: []Take{taking(s.a, 1)}})
		},
		"stripped": func(s *scene, _ *Change) {
			s.must(journalling(s.a, 1))
			s.must(&TendJournal{VHost: "/", Queue: "a", Trim: 16, Retention: &journal.Retention{MaxAgeMillis: 500, MaxBytes: 1 << 20}})
			s.expect("blob bytes", s.Journal("/", "a").Entries.BlobBytes, int64(0))
		},
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			c := checkingIn(blobNumbered(1), s.a, s.b)
			s.must(c)
			part(s, c)
			s.expect("blobs while a queue has the message", s.records(tableBlob), 1)
			s.must(&Change{Takes: []Take{taking(s.b, 1)}})
			s.expect("records at the end", s.records(append(blobTables, 'm', 'n')...), 0)
		})
	}
}

func TestSlicesOfMessagesWithManyAttachmentsStayWithinTheirCost(t *testing.T) {
	const messages = 8
	s := newScene(t)
	for n := range messages {
		var c Change
		var envelope message.Envelope
		for i := range message.MaxAttachments {
			blob := blobNumbered(n*message.MaxAttachments + i)
			c.Blobs, envelope.Claims = append(c.Blobs, blob), append(envelope.Claims, blob.ID[:]...)
		}
		c.Puts = []Put{putting(envelope, s.a)}
		s.expect("the publish is covered", c.Cost().Covers(s.must(&c).Spent), true)
	}
	s.must(&Purge{Queue: s.a})
	for s.records(tableLeftover) > 0 {
		s.expect("the slice is covered", TidyCost.Covers(s.must(&Tidy{}).Spent), true)
	}
	s.expect("records", s.records(blobTables...), 0)
}
