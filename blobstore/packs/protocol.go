package packs

import (
	"errors"
	"io"
	"net/http"
	"strconv"
	"strings"

	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

// Peers speak HTTP/1.1 over the cluster's streams. Each request has a connection to itself, which
// Raft never uses, so no append or heartbeat waits in a socket behind a pack.
//
//	PUT  /packs/NAME                      stores the body durably, and only then answers
//	GET  /packs/NAME?offset=0&length=-1   answers with a range of the pack
//	POST /held                            takes pack ids, and answers with a byte for each: 1 if it is held
//	POST /needed                          the same, with 1 for a pack that may still be read
const (
	packsPath  = "/packs/"
	heldPath   = "/held"
	neededPath = "/needed"

	// failureTrailer has the status and the text of a failure that came after the answer had begun.
	failureTrailer = "Pack-Failure"

	// statusMissing is not 404, which a peer would also say of a path that it does not know.
	statusMissing = http.StatusGone
	statusDamaged = http.StatusUnprocessableEntity

	maxAsked       = 1024
	idBytes        = 16
	maxReasonBytes = 512
)

// A peerError is a failure that the peer reported in good order.
type peerError struct {
	status int
	text   string
}

func (e *peerError) Error() string { return e.text }

func (e *peerError) Is(target error) bool {
	return target == ErrMissing && e.status == statusMissing || target == ErrDamaged && e.status == statusDamaged
}

func statusOf(err error) int {
	switch err = classify(err); {
	case errors.Is(err, ErrMissing):
		return statusMissing
	case errors.Is(err, ErrDamaged):
		return statusDamaged
	}
	return http.StatusInternalServerError
}

// refusal returns the failure that an answer's status reports, if any.
func refusal(answer *http.Response) error {
	if answer.StatusCode == http.StatusOK {
		return nil
	}
	text, _ := io.ReadAll(io.LimitReader(answer.Body, maxReasonBytes)) // the status is what counts
	return &peerError{status: answer.StatusCode, text: strings.TrimSpace(string(text))}
}

func encodeFailure(err error) string {
	text := err.Error()
	return strconv.Itoa(statusOf(err)) + " " + text[:min(len(text), maxReasonBytes)]
}

func decodeFailure(trailer string) error {
	number, text, _ := strings.Cut(trailer, " ")
	status, _ := strconv.Atoi(number) // an unknown status is a failure of no particular kind
	return &peerError{status: status, text: text}
}

func encodeIDs(ids []claim.PackID) (list []byte) {
	for _, id := range ids {
		list = appendID(list, id)
	}
	return list
}

func decodeIDs(src io.Reader) (ids []claim.PackID, err error) {
	list, err := io.ReadAll(io.LimitReader(src, idBytes*maxAsked+1))
	if err != nil {
		return nil, err
	}
	if len(list)%idBytes != 0 {
		return nil, errors.New("malformed list of packs")
	}
	for ; len(list) > 0; list = list[idBytes:] {
		ids = append(ids, decodeID(list))
	}
	return ids, nil
}
