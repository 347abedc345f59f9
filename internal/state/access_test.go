package state

import (
	"fmt"
	"testing"
)

func administrator(name string) User {
	return User{Name: name, PasswordHash: "hash", Tags: []string{AdministratorTag}}
}

func TestOfTwoAdministratorsWhoRemoveEachOtherOneStays(t *testing.T) {
	for _, second := range []Command{&Remove{Users: []string{"bob"}}, &Define{Users: []User{{Name: "bob", PasswordHash: "hash"}}}} {
		for level, stays := range map[Level]bool{level1: false, Level2: true} {
			s := newSceneAt(t, level)
			s.must(&Define{Users: []User{administrator("ann"), administrator("bob")}})
			s.must(&Remove{Users: []string{"ann"}})
			s.expect("refused", s.do(second).Err != nil, stays)
			s.expect("bob administers", s.Users["bob"].canAdminister(), stays)
		}
	}
}

func TestARestorationActsOnce(t *testing.T) {
	s := newScene(t)
	s.must(&Define{Users: []User{{Name: "ann", Tags: []string{"impersonator"}}}})
	restore := &Define{Restorations: []Restoration{{ID: "1", User: "ann", PasswordHash: "restored"}}}
	s.must(restore)
	s.expect("ann", *s.Users["ann"], User{Name: "ann", PasswordHash: "restored", Tags: []string{"impersonator", AdministratorTag}})
	s.must(&Define{Users: []User{administrator("ann")}})
	s.reopen()
	s.must(restore)
	s.expect("ann", *s.Users["ann"], administrator("ann"))
}

func TestLogoutsAreBoundedAndNoneIsForgotten(t *testing.T) {
	s := newScene(t)
	s.must(&Define{Users: []User{{Name: "ann"}}})
	session := func(user string, n int) Logout {
		return Logout{User: user, Session: fmt.Sprint(n), ExpiresAt: 5000 + int64(n)}
	}
	for n := range 2 * maxLogouts {
		s.must(&Define{Logouts: []Logout{session("ann", n)}})
	}
	s.reopen()
	for n := range 2 * maxLogouts {
		s.expect("ended", s.HasEnded(session("ann", n)), true)
	}
	s.expect("a later session, and another user's", []bool{s.HasEnded(session("ann", 1000)), s.HasEnded(session("bob", 0))}, []bool{false, false})
	s.Lock()
	kept, _ := s.logoutsAt(nameKey(tableLogout, "ann"))
	s.Unlock()
	s.expect("kept singly", len(kept.Ended), maxLogouts)

	s.must(&Remove{Users: []string{"ann"}})
	s.tidy(4000)
	s.expect("records while sessions last", s.records(tableLogout), 1)
	s.tidy(1000)
	s.expect("records afterwards", s.records(tableLogout, tableTimer), 0)
}

func (s *scene) upload(n int, vhost string) NewBlob {
	blob := blobNumbered(n)
	blob.VHost = s.VHosts[vhost].ID
	s.must(&Upload{Blob: blob, TTLMillis: 1 << 40, ExtraMillis: 1 << 30})
	return blob
}

func TestEveryBlobGoesWithItsVirtualHost(t *testing.T) {
	s := newScene(t)
	s.tidy(0)
	s.must(&Define{VHosts: []VHostDef{{Name: "second"}}})
	s.upload(0, "second") // which the pass will have gone by when that is deleted
	for n := 1; n <= sliceRecords+100; n++ {
		s.upload(n, "/")
	}
	// One is named by more messages than a slice reclaims, and one lingers after its last.
	named := checkingIn(s.upload(5120, "/"), s.a)
	for range 3 * sliceRecords {
		named.Puts = append(named.Puts, named.Puts[0])
	}
	s.must(named)
	lingering := blobNumbered(5001)
	s.must(&Upload{Blob: lingering, TTLMillis: 1000, Provisional: true, ExtraMillis: 1 << 30})
	s.must(checkingIn(lingering, s.b))
	s.must(&Change{Takes: []Take{taking(s.b, 1)}})

	s.must(&Remove{VHosts: []string{"/"}})
	s.must(&Define{VHosts: []VHostDef{{Name: "/"}}})
	s.must(&Upload{Blob: blobNumbered(5002), TTLMillis: 1 << 40}) // it was in flight
	s.upload(5003, "/")
	s.must(&Tidy{})
	s.expect("more than the living are left after one slice", s.records(tableBlob) > 100, true)
	s.must(&Remove{VHosts: []string{"second"}})
	s.reopen()
	s.tidy(0)
	s.expect("blobs, packs, timers and passes",
		[]int{s.records(tableBlob), s.records(tablePack), s.records(tableTimer), s.records(tableOrphanPass)}, []int{1, 1, 1, 0})
}

func TestUploadsThatLevel1LeftBehindGoAtLevel2(t *testing.T) {
	s := newSceneAt(t, level1)
	s.upload(1, "/")
	s.must(&Remove{VHosts: []string{"/"}})
	s.must(&Upload{Blob: blobNumbered(2), TTLMillis: 1 << 40})
	s.must(&Tidy{})
	s.expect("blobs at level 1", s.records(tableBlob), 2)
	s.must(&RaiseLevel{To: Level2})
	s.tidy(0)
	s.expect("blobs at level 2", s.records(tableBlob), 0)
}
