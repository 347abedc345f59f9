package api

import (
	"bytes"
	"crypto/rand"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"strconv"
	"unicode/utf8"

	"github.com/cloakroom-mq/cloakroom/internal/admin"
	"github.com/cloakroom-mq/cloakroom/internal/state"
	"github.com/cloakroom-mq/cloakroom/internal/view"
)

// payloads streams the large bodies of schedules into an answer, whose memory so does not grow with them.
// The answer is first encoded with a mark in the place of each: a random token and a number.
type payloads struct {
	admin.Payloads
	token  string
	marked []markedPayload
}

type markedPayload struct {
	schedule state.Name
	isText   bool
}

// mark reads a large payload once, to choose its encoding, and to fail while the answer has not begun.
func (p *payloads) mark(c *Call, schedule state.Name, settings *view.ScheduleSettings) error {
	if !p.Has(schedule) {
		return nil
	}
	check := textWriter{isText: true}
	if err := p.Copy(c.Request.Context(), &check, schedule); err != nil {
		return err
	}
	if p.token == "" {
		p.token = rand.Text()
	}
	isText := check.isText && len(check.rest) == 0
	settings.Payload, settings.PayloadEncoding = p.token+strconv.Itoa(len(p.marked))+p.token, view.EncodingBase64
	if isText {
		settings.PayloadEncoding = view.EncodingString
	}
	p.marked = append(p.marked, markedPayload{schedule, isText})
	return nil
}

// send answers with JSON, and puts each payload in the place of its mark.
func (p *payloads) send(c *Call, text []byte) error {
	if len(p.marked) == 0 {
		return sendText(c, http.StatusOK, text)
	}
	c.Writer.Header().Set("Content-Type", "application/json")
	for i, part := range bytes.Split(append(text, '\n'), []byte(p.token)) {
		var err error
		if i%2 == 0 {
			_, err = c.Writer.Write(part)
		} else {
			number, _ := strconv.Atoi(string(part)) // mark wrote it
			err = p.write(c, p.marked[number])
		}
		if err != nil { // the client must not take the answer for whole
			panic(http.ErrAbortHandler)
		}
	}
	return nil
}

func (p *payloads) write(c *Call, payload markedPayload) error {
	if payload.isText {
		return p.Copy(c.Request.Context(), &textWriter{to: c.Writer}, payload.schedule)
	}
	encoder := base64.NewEncoder(base64.StdEncoding, c.Writer)
	return errors.Join(p.Copy(c.Request.Context(), encoder, payload.schedule), encoder.Close())
}

// A textWriter writes the inside of a JSON string. With nowhere to write to, it only checks for UTF-8.
type textWriter struct {
	to     io.Writer
	isText bool
	rest   []byte // the start of a character that the next write ends
}

func (w *textWriter) Write(p []byte) (n int, err error) {
	w.rest = append(w.rest, p...)
	whole := len(w.rest)
	for i := max(0, whole-utf8.UTFMax+1); i < whole; i++ {
		if !utf8.FullRune(w.rest[i:]) {
			whole = i
		}
	}
	if w.to == nil {
		w.isText = w.isText && utf8.Valid(w.rest[:whole])
	} else {
		quoted, _ := marshal(string(w.rest[:whole])) // a string always encodes
		_, err = w.to.Write(quoted[1 : len(quoted)-1])
	}
	w.rest = append(w.rest[:0], w.rest[whole:]...)
	return len(p), err
}
