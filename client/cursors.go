package client

import (
	"context"
	"errors"
	"fmt"
)

// A Cursor is a spy's place in a journal, which the broker keeps under the name in [Spy].
type Cursor struct {
	Name string `json:"name"`
	// LookupID is the last that it has passed, and Lag counts the entries that follow.
	LookupID uint64 `json:"lookup_id"`
	Lag      int64  `json:"lag"`
	// Missed counts the entries that retention removed before it had passed them, and MissedBodies
	// those that lost their blobs.
	Missed       int64 `json:"missed"`
	MissedBodies int64 `json:"missed_bodies"`
}

// Cursors lists the journal's cursors, in order of their names.
func (j Journal) Cursors(ctx context.Context) ([]Cursor, error) {
	var cursors []Cursor
	c := j.client
	err := j.checkCursorCall()
	if err == nil {
		err = c.http.Get(ctx, c.http.Path("journals", j.queue, "cursors"), &cursors)
	}
	return cursors, failed("list the cursors of "+j.String(), err)
}

// DeleteCursor forgets a cursor, so that the journal no longer keeps old entries for it. One that is
// missing already is no error. A [Journal.Follow] that is still running makes its cursor anew.
func (j Journal) DeleteCursor(ctx context.Context, name string) error {
	c := j.client
	err := j.checkCursorCall()
	switch {
	case err != nil:
	case name == "":
		err = invalid("the cursor's name is empty")
	default:
		err = c.http.Delete(ctx, c.http.Path("journals", j.queue, "cursors", name))
	}
	err = failed(fmt.Sprintf("delete cursor %q of %s", name, j), err)
	if errors.Is(err, ErrNotFound) { // perhaps by an attempt whose answer was lost
		return nil
	}
	return err
}

func (j Journal) checkCursorCall() error {
	if !j.client.publisher.Extended {
		return needsCloakroom("a cursor")
	}
	return checkQueue(j.queue)
}
