//go:build browser

package browser

import "testing"

func TestATopicPermissionIsSetChangedAndDeleted(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	stored := func() string { return s.api("GET", "topic-permissions?columns=write,read", "") }
	s.visit("users")
	s.click("Limit topics")
	s.fill("Read", markup)
	s.click("Save")
	s.sees("The topic permission was saved.", "topics of", markup)

	eval[bool](s.tab, `() => (document.querySelector("[title='Edit this topic permission']").click(), true)`)
	s.api("PUT", "topic-permissions/%2F/guest", `{"exchange":"amq.topic","write":"^theirs","read":"^b"}`)
	s.fill("Write", "^mine")
	s.fill("Read", "^a")
	s.click("Save")
	s.sees("Nothing was saved", "^theirs")
	s.click("Save")
	s.misses("Nothing was saved")
	s.sees("^mine")
	equal(t, "what is stored", stored(), `[{"read":"^a","write":"^mine"}]`)

	s.click("Delete the topic permission on amq.topic", "Delete")
	s.misses("topics of")
	equal(t, "what is left", stored(), `[]`)
}
