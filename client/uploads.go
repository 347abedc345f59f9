package client

import (
	"context"
	"errors"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/cloakroom-mq/cloakroom/internal/link"
)

// What a send has uploaded is withdrawn if its message may not have been stored. That is safe even while
// the message is on its way: the broker keeps a blob that any message has named, and refuses a message
// whose blob is gone.

const (
	// withdrawWait is how long a failed send, and Close, wait for withdrawals.
	withdrawWait = 2 * time.Second
	// maxWithdrawals is how many are asked for at once.
	maxWithdrawals = 16
)

// An uploadPurpose is what an upload is for.
type uploadPurpose struct {
	lease  time.Duration
	draft  *draft  // nil if the blob is the user's
	stream *stream // the source, if it cannot seek
}

func (d *draft) uploadPurpose(c *Client) uploadPurpose {
	return uploadPurpose{lease: c.options.Data.lease(d), draft: d}
}

// An upload is a blob that was made for a send. It is held by each call, and each publish, that may yet name it.
type upload struct {
	client *Client
	claim  string
	// copy lets a later send upload a stream that cannot seek again. It may be nil.
	copy io.ReadCloser

	mu        sync.Mutex
	holders   int
	doubted   bool            // a holder has not got it stored
	pinned    bool            // a direct reply may have taken it, and the broker counts no such reference
	withdrawn <-chan struct{} // nil unless that has begun; closed when it is over
}

// adopt makes a new blob the draft's to withdraw.
func (p uploadPurpose) adopt(c *Client, claim string, content io.ReadCloser) {
	u := &upload{client: c, claim: claim, copy: content, holders: 1}
	c.withdrawals.expect()
	p.draft.uploads = append(p.draft.uploads, u)
	if p.stream != nil {
		p.stream.upload = u
	}
}

// share holds an earlier upload for this draft too, and reports whether it can still be named.
func (p uploadPurpose) share(u *upload) bool {
	u.mu.Lock()
	defer u.mu.Unlock()
	if u.holders > 0 && p.draft != nil {
		u.holders++
		p.draft.uploads = append(p.draft.uploads, u)
	}
	return u.withdrawn == nil
}

func (u *upload) hold() {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.holders++
}

// letGo returns the end of the withdrawal, if it has begun one.
func (u *upload) letGo(doubted, pinned bool) <-chan struct{} {
	u.mu.Lock()
	defer u.mu.Unlock()
	u.doubted, u.pinned = u.doubted || doubted, u.pinned || pinned
	u.holders--
	if u.holders > 0 {
		return nil
	}
	defer u.client.withdrawals.done()
	if !u.doubted || u.pinned {
		u.closeCopy()
		return nil
	}
	if u.copy != nil { // it is kept for as long as the user keeps the Data
		runtime.AddCleanup(u, func(content io.Closer) { _ = content.Close() }, io.Closer(u.copy))
	}
	u.withdrawn = u.client.withdraw(u.claim)
	return u.withdrawn
}

func (u *upload) closeCopy() {
	if u.copy != nil {
		_ = u.copy.Close() // it is only read
	}
	runtime.KeepAlive(u) // or its cleanup could close a copy that is being read
}

// letGoOfUploads ends the call's hold. It waits a little for what that withdraws, so that a sender which
// tries again at once does not outrun that.
func (d *draft) letGoOfUploads(ctx context.Context) {
	if len(d.uploads) == 0 {
		return
	}
	var withdrawals []<-chan struct{}
	for i, u := range d.uploads {
		if over := u.letGo(i >= d.published, false); over != nil {
			withdrawals = append(withdrawals, over)
		}
	}
	d.uploads = nil
	ctx, cancel := context.WithTimeout(ctx, withdrawWait)
	defer cancel()
	for _, over := range withdrawals {
		select {
		case <-over:
		case <-ctx.Done():
		}
	}
}

// watch returns what must be told the outcome of one publish of the draft, or nil if nothing need be.
func (d *draft) watch(publish *link.Publish) (settled func(error)) {
	if len(d.uploads) == 0 && d.duplicate == nil {
		return nil
	}
	uploads, report, dropped := slices.Clone(d.uploads), d.duplicate, false
	publish.OnDrop = func(duplicate bool) {
		dropped = true
		if report != nil {
			*report = duplicate
		}
	}
	if len(uploads) == 0 {
		return nil
	}
	d.published = len(uploads)
	for _, u := range uploads {
		u.hold()
	}
	direct := publish.Exchange == "" && strings.HasPrefix(publish.Key, directReplyPrefix)
	return func(err error) {
		doubted := err != nil || dropped
		for _, u := range uploads {
			u.letGo(doubted, direct && (!doubted || errors.Is(err, ErrUnconfirmed)))
		}
	}
}

// withdraw frees an upload in the background, for as long as the client lives.
func (c *Client) withdraw(claim string) (over <-chan struct{}) {
	w, ended := &c.withdrawals, make(chan struct{})
	w.expect()
	go func() {
		defer w.done()
		defer close(ended)
		w.slots <- struct{}{}
		defer func() { <-w.slots }()
		_ = c.http.Delete(c.life, c.http.Path("blobs", claim)) // a message has named it, or else it expires
	}()
	return ended
}

// withdrawals counts those under way, and the uploads that may yet need one.
type withdrawals struct {
	slots chan struct{}

	mu   sync.Mutex
	open int
	idle chan struct{} // closed when open falls to 0
}

func (w *withdrawals) expect() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.open == 0 {
		w.idle = make(chan struct{})
	}
	w.open++
}

func (w *withdrawals) done() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.open--
	if w.open == 0 {
		close(w.idle)
	}
}

func (w *withdrawals) wait() {
	w.mu.Lock()
	idle := w.idle
	w.mu.Unlock()
	if idle != nil {
		select {
		case <-idle:
		case <-time.After(withdrawWait):
		}
	}
}
