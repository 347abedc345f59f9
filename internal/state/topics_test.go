package state

import (
	"strconv"
	"testing"
)

func TestTopicPermissionsGoOnlyWithTheirUserOrVirtualHost(t *testing.T) {
	s := newScene(t)
	d := &Define{Users: []User{{Name: "ann"}, {Name: "bob"}}, VHosts: []VHostDef{{Name: "other"}}, Permissions: []Permission{{VHost: "/", User: "ann"}}}
	for _, user := range d.Users {
		for _, vhost := range []string{"/", "other"} {
			d.TopicPermissions = append(d.TopicPermissions, TopicPermission{vhost, user.Name, "a", "w", "r"}, TopicPermission{vhost, user.Name, "b", "w", "r"})
		}
	}
	s.must(d)
	for _, step := range []struct {
		remove Remove
		left   int
	}{
		{Remove{Permissions: []Name{{"/", "ann"}}}, 8},
		{Remove{TopicPermissions: []TopicPermission{{VHost: "/", User: "ann", Exchange: "a"}, {VHost: "absent"}}}, 7},
		{Remove{Users: []string{"bob"}}, 3},
		{Remove{VHosts: []string{"other"}}, 1},
	} {
		s.must(&step.remove)
		s.expect("records", s.records(tableTopicPermission), step.left)
	}
	s.reopen()
	s.expect("the last", *s.VHosts["/"].Topics["ann"]["b"], TopicPermission{"/", "ann", "b", "w", "r"})
	s.expect("one for a user who is gone is refused", s.do(&Define{TopicPermissions: []TopicPermission{{VHost: "/", User: "bob"}}}).Err != nil, true)
}

func TestAnImportInSlicesGrantsNothingBeforeItsTopicPermissions(t *testing.T) {
	d := &Define{Permissions: []Permission{{VHost: "/", User: "ann"}}}
	for i := range 5 {
		d.TopicPermissions = append(d.TopicPermissions, TopicPermission{VHost: "/", User: "ann", Exchange: strconv.Itoa(i)})
	}
	seen := 0
	for _, slice := range d.slicesOf(2) {
		seen += len(slice.TopicPermissions)
		if len(slice.Permissions) > 0 && seen != 5 {
			t.Errorf("the permission comes after %d of 5 topic permissions", seen)
		}
	}
}
