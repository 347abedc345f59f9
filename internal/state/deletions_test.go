package state

import "testing"

func TestTheOldestDeletionMakesRoom(t *testing.T) {
	s := newScene(t)
	once, twice := QueueSubject("/", "once"), QueueSubject("/", "twice")
	s.must(&Remove{Deleted: []Subject{once, twice}})
	s.clock -= 500
	s.must(&Remove{Deleted: []Subject{twice}})
	s.reopen()
	s.expect("times", []int64{s.DeletedAt(once), s.DeletedAt(twice)}, []int64{1000, 1001})

	s.meta.Deletions = deletionSlots // the ring has come round
	s.must(&Remove{Deleted: []Subject{QueueSubject("/", "c"), QueueSubject("/", "d")}})
	s.expect("times", []int64{s.DeletedAt(once), s.DeletedAt(twice)}, []int64{0, 1001})
	s.expect("records", s.records(tableDeletion, tableDeletionSlot), 6)
}

func TestOnlyAnUploadThatAwaitsItsMessageIsWithdrawn(t *testing.T) {
	s := newScene(t)
	fixed, named, waiting := s.upload(1, "/"), blobNumbered(2), blobNumbered(3)
	for _, blob := range []*NewBlob{&named, &waiting} {
		blob.VHost = fixed.VHost
		s.must(&Upload{Blob: *blob, TTLMillis: 5000, Provisional: true, LeaseMillis: 10})
	}
	s.must(checkingIn(named, s.a))
	for _, blob := range []NewBlob{fixed, named, waiting} {
		r := s.do(&Withdraw{Claim: blob.ID})
		_, alive := s.blob(blob.ID)
		s.expect("refused, alive and paid for", []bool{r.Err != nil, alive, WithdrawCost.Covers(r.Spent)}, []bool{blob != waiting, blob != waiting, true})
	}
	late := checkingIn(waiting, s.a)
	late.Blobs = nil
	s.expect("a message that comes too late", s.do(late).Err, UnknownClaim(waiting.ID))
}
