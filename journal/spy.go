package journal

import (
	"slices"

	"github.com/tidwall/btree"

	"github.com/cloakroom-mq/cloakroom/internal/message"
	"github.com/cloakroom-mq/cloakroom/queue"
)

// Reading is where a spy starts, if not at the first entry, and what it wants to see.
type Reading struct {
	FromNext bool
	// FromID is a lookup id, or queue.None.
	FromID int64
	// Cursor names the place that the journal keeps for it, which once it exists wins over the two above.
	Cursor string
	// Tags, if there are any, select the entries that have one of them.
	Tags []uint32
}

// Start returns the lookup id after which the reading begins.
func (r Reading) Start(stored *Summary) uint64 {
	switch {
	case stored.HasCursor(r.Cursor):
		return stored.Cursors[r.Cursor]
	case r.FromNext:
		return stored.LastID
	case r.FromID != queue.None:
		return uint64(max(r.FromID, 1) - 1)
	}
	return stored.LostID
}

// A Spy follows a journal. Its lookup ids stand like this:
//
//	─────── stored ─────── the first open one ─────── after ─────── the journal's last ──▶
//	 behind its    acknowledged       sent, and some          yet to be
//	 cursor                           not acknowledged        searched
type Spy struct {
	consumer *queue.Consumer
	cursor   string
	tags     []uint32
	stream   *streamView // nil unless it is a stream's consumer

	after  uint64            // it has been sent all that it wants up to this lookup id
	gap    bool              // retention has overtaken it since its last delivery
	again  btree.Set[uint64] // handed back, and so to be sent again
	open   btree.Set[uint64] // sent and not acknowledged, which the cursor must not pass
	stored uint64            // the place that was last asked for its cursor
	moved  bool              // it is in the journal's list of those
	left   bool
}

// Follow adds a spy that begins after a lookup id. Its cursor, if it has one, must exist.
func (j *Journal) Follow(c *queue.Consumer, r Reading, after uint64) *Spy {
	s := &Spy{consumer: c, cursor: r.Cursor, tags: r.Tags, after: after, stored: after}
	j.spies = append(j.spies, s)
	return s
}

// After returns the lookup id up to which the spy has been sent all that it wants.
func (s *Spy) After() uint64 { return s.after }

// Dismiss drops a spy that has been cancelled, and in the same pass any others.
func (j *Journal) Dismiss(s *Spy) {
	if s.left {
		return
	}
	j.spies = slices.DeleteFunc(j.spies, func(other *Spy) bool {
		other.left = other.consumer.Cancelled
		return other.left
	})
}

// Spies counts them by their cursors, with "" for none, and in all.
func (j *Journal) Spies() (byCursor map[string]int, all int) {
	byCursor = map[string]int{}
	for _, s := range j.spies {
		byCursor[s.cursor]++
	}
	return byCursor, len(j.spies)
}

// serveSpies stops after so many searches, and goes on from there a moment later. A spy searches
// the index once for each tag in its filter, even for an entry that it does not want.
func (j *Journal) serveSpies(c Conditions, effects []Effect) []Effect {
	const maxSearches, maxEffects = 4096, 4096
	j.searches = 0
	if c.Busy && len(j.spies) > 0 {
		return append(effects, Effect{Kind: AwaitSearch})
	}
	for i := range j.spies {
		at := (j.nextSpy + i) % len(j.spies)
		if j.searches >= maxSearches || len(effects) >= maxEffects {
			j.nextSpy = at
			return append(effects, Effect{Kind: WakeAt, At: c.Now})
		}
		s := j.spies[at]
		if s.consumer.Cancelled || s.stream != nil && c.Stream.Paused {
			continue
		}
		effects = j.sendAgain(s, c.Stored, effects)
		if s.after < c.Stored.LastID && s.consumer.CanTake() {
			effects = j.catchUp(s, c.Stored, effects)
		}
	}
	return effects
}

func (j *Journal) sendAgain(s *Spy, stored *Summary, effects []Effect) []Effect {
	for s.again.Len() > 0 && s.consumer.CanTake() {
		id, _ := s.again.PopMin()
		if entry, ok := j.store.Get(stored, id); ok {
			effects = s.send(entry, true, effects)
		} else {
			s.gap = true
			j.Settle(s, id, true)
		}
	}
	return effects
}

// maxUnwanted bounds the entries that one catchUp reads only because their filter values share a tag with a wanted one.
const maxUnwanted = 1024

// nextStretch returns the part of a journal that one catchUp searches. A filter looks for each of its tags in each span.
func (s *Spy) nextStretch(stored *Summary) (stretch Summary, searches int) {
	const maxSearches = 1024
	stretch = *stored
	if len(s.tags) == 0 {
		return stretch, 1
	}
	from := stored.skipGone(s.after)
	stretch.LastID = min(stored.LastID, from+uint64(max(1, maxSearches/len(s.tags)))<<spanBits)
	return stretch, 1 + len(s.tags)*int(1+(stretch.LastID-min(from, stretch.LastID))>>spanBits)
}

// catchUp sends the spy as many new entries as it can take.
func (j *Journal) catchUp(s *Spy, stored *Summary, effects []Effect) []Effect {
	s.gap = s.gap || s.after < stored.LostID
	caughtUp, unwanted := true, 0
	stretch, searches := s.nextStretch(stored)
	j.searches += searches
	j.store.Scan(&stretch, s.after, s.tags, func(entry Entry) bool {
		s.after = entry.LookupID
		if !s.stream.wants(entry) {
			unwanted++
			caughtUp = unwanted < maxUnwanted
			return caughtUp
		}
		effects = s.send(entry, false, effects)
		caughtUp = s.consumer.CanTake()
		return caughtUp
	})
	switch {
	case caughtUp && stretch.LastID == stored.LastID:
		s.after = stored.LastID
	case caughtUp: // the stretch's last entries may be in a block that is named beyond it
		s.after = max(s.after, stretch.LastID-maxBlockEntries)
		effects = append(effects, Effect{Kind: WakeAt})
	case unwanted == maxUnwanted:
		effects = append(effects, Effect{Kind: WakeAt})
	}
	j.noteMove(s) // no ack comes for the entries that its filter has passed over
	return effects
}

func (s *Spy) send(entry Entry, again bool, effects []Effect) []Effect {
	var envelope message.Envelope
	if s.stream != nil {
		envelope = s.stream.AsRead(entry, s.gap)
	} else {
		envelope = entry.AsRead(s.gap)
	}
	if !s.consumer.Connection.Fits(envelope.Properties) { // the entry stays whole in the journal
		envelope.DropOwnHeaders()
	}
	s.gap = false
	if s.cursor != "" {
		s.open.Insert(entry.LookupID)
	}
	return deliver(effects, s.consumer, &entry, envelope, again)
}

// Settle says that a spy is done with an entry or, if not, wants it again.
func (j *Journal) Settle(s *Spy, lookupID uint64, done bool) {
	if !done {
		s.again.Insert(lookupID)
		return
	}
	s.open.Delete(lookupID)
	j.noteMove(s)
}

// place returns the lookup id before the first entry that the spy wants and has not acknowledged.
func (s *Spy) place() uint64 {
	if first, ok := s.open.Min(); ok {
		return first - 1
	}
	return s.after
}

func (j *Journal) noteMove(s *Spy) {
	if s.cursor != "" && !s.moved && s.place() > s.stored {
		s.moved, j.moved = true, append(j.moved, s)
	}
}

// storeCursors moves each cursor up to its spy's place.
func (j *Journal) storeCursors(effects []Effect) []Effect {
	for _, s := range j.moved {
		s.moved, s.stored = false, s.place()
		effects = append(effects, Effect{Kind: MoveCursor, Consumer: s.consumer, Cursor: s.cursor, LookupID: s.stored})
	}
	j.moved = nil
	return effects
}

// Reclaim says that a spy holds an entry which an earlier leader has sent it. stored is the journal's summary.
func (j *Journal) Reclaim(s *Spy, stored *Summary, lookupID uint64) {
	if s.cursor != "" {
		s.open.Insert(lookupID)
		s.stored = min(s.stored, stored.Cursors[s.cursor])
	}
}
