package blobhome

import (
	"context"
	"crypto/rand"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

const (
	// StampSetting is the name of the stamps in the replicated state.
	StampSetting = "blob-stamps"
	// stampsFile has the stamps that this node last committed, for commands that cannot read the log.
	stampsFile = "blob-stamps"

	// maxListings bounds the search for the latest stamp, which its owner may be replacing meanwhile.
	maxListings   = 3
	maxStampBytes = 16 << 10
)

// A stamp is a small object by which a leader shows that it has used a shared store. Its name has
// its number, and the one with the highest is the latest. The zero value is no stamp.
type stamp struct {
	Number uint64 `json:"number"`
	// Token is random, so only the data that has committed a stamp can know it.
	Token      string `json:"token"`
	Generation uint64 `json:"generation"`
	// Lone says that its cluster had no other member.
	Lone bool `json:"lone,omitempty"`
	// Granted says that Adopt made it, and no log has it yet.
	Granted bool `json:"granted,omitempty"`
	// By and At are for people to read.
	By string `json:"by"`
	At string `json:"at"`
}

// stamps are what the log says of a store. A stamp is committed as Next before it is written, and
// only once Last has been, so the store's latest is one of the two, whenever a crash comes.
type stamps struct {
	Cluster string `json:"cluster"`
	Last    stamp  `json:"last"`
	Next    stamp  `json:"next"`
}

func (s stamps) has(latest stamp) bool { return latest == s.Last || latest == s.Next }

func (s stamps) String() string {
	text, _ := json.Marshal(s) // these types cannot fail
	return string(text)
}

// parseStamps knows none of another cluster, whose setting came with a backup.
func parseStamps(cluster, text string) stamps {
	var s stamps
	if json.Unmarshal([]byte(text), &s) != nil || s.Cluster != cluster {
		return stamps{Cluster: cluster}
	}
	return s
}

// stampAfter returns a stamp that no one has seen.
func (h *Home) stampAfter(last stamp) stamp {
	host, _ := os.Hostname() // it is only a hint
	dir, _ := filepath.Abs(h.cfg.Dir)
	return stamp{
		Number: last.Number + 1, Token: rand.Text(), Generation: h.current().Generation,
		By: strings.ToValidUTF8(fmt.Sprintf("%.64s:%.256s", host, dir), "?"), // JSON would alter other bytes
		At: time.Now().UTC().Format(time.RFC3339),
	}
}

// markStamped raises the version of a marker that an earlier release wrote. That release heeds no
// stamps, so a copy that still runs it must not start again.
func (h *Home) markStamped(ctx context.Context) error {
	marker, err := h.marker(ctx, h.current().Cluster)
	if err != nil || marker.Stamped || marker.Generation == 0 {
		return err
	}
	return saveMarker(ctx, h.raw, marker)
}

func (h *Home) noteStamps(ctx context.Context, s stamps) error {
	return put(ctx, h.dir, stampsFile, strings.NewReader(s.String()))
}

// notedStamps knows none if the file cannot be read, which only makes the node more careful.
func (h *Home) notedStamps(ctx context.Context, cluster string) stamps {
	text, _ := readSmall(ctx, h.dir, stampsFile)
	return parseStamps(cluster, string(text))
}

func readSmall(ctx context.Context, store blobstore.Store, name string) ([]byte, error) {
	// A folder could answer a read from a file that is deleted, and still open.
	if _, err := store.Size(ctx, name); err != nil {
		return nil, err
	}
	src, err := store.Read(ctx, name, 0, maxStampBytes)
	if err != nil {
		return nil, err
	}
	defer src.Close()
	return io.ReadAll(src)
}

// A stampStore is the stamps of one cluster in one shared store.
type stampStore struct {
	store   blobstore.Store
	cluster string
}

func (s stampStore) prefix() string { return "stamp." + s.cluster + "." }

func (s stampStore) name(number uint64) string { return s.prefix() + strconv.FormatUint(number, 10) }

func (s stampStore) number(name string) (uint64, bool) {
	number, err := strconv.ParseUint(strings.TrimPrefix(name, s.prefix()), 10, 64)
	return number, err == nil && number > 0 && s.name(number) == name
}

// read gives a damaged stamp only its number, so that it is no one's.
func (s stampStore) read(ctx context.Context, number uint64) (stamp, error) {
	text, err := readSmall(ctx, s.store, s.name(number))
	if err != nil && !errors.Is(err, blobstore.ErrDamaged) {
		return stamp{}, err
	}
	var found stamp
	if json.Unmarshal(text, &found) != nil || found.Number != number {
		found = stamp{Number: number}
	}
	return found, nil
}

// write fails with ErrExists if another stamp has the number. Meeting the same one is success: an
// earlier try may have landed, or an earlier leader's.
func (s stampStore) write(ctx context.Context, next stamp) error {
	dst, err := blobstore.CreateNew(ctx, s.store, s.name(next.Number), -1)
	if err != nil {
		return err
	}
	defer dst.Abort()
	if err := json.NewEncoder(dst).Encode(next); err != nil {
		return err
	}
	if err = dst.Commit(); errors.Is(err, blobstore.ErrExists) {
		return s.require(ctx, next, err)
	}
	return err
}

// require returns otherwise if the store lacks a stamp, or has another in its place.
func (s stampStore) require(ctx context.Context, want stamp, otherwise error) error {
	found, err := s.read(ctx, want.Number)
	if errors.Is(err, blobstore.ErrNotFound) || err == nil && found != want {
		return otherwise
	}
	return err
}

// list returns the numbers of the stamps, in order.
func (s stampStore) list(ctx context.Context) ([]uint64, error) {
	var numbers []uint64
	for object, err := range s.store.List(ctx, s.prefix()) {
		if err != nil {
			return nil, err
		}
		if number, ok := s.number(object.Name); ok {
			numbers = append(numbers, number)
		}
	}
	slices.Sort(numbers)
	return numbers, nil
}

// latest also returns the numbers of all stamps. A listing can miss both a stamp that is deleted
// during it and the one that takes over, so it is repeated unless it finds the expected number or a higher.
func (s stampStore) latest(ctx context.Context, expected uint64) (latest stamp, numbers []uint64, err error) {
	for range maxListings {
		if numbers, err = s.list(ctx); err != nil {
			return stamp{}, nil, err
		}
		latest = (stamp{})
		if len(numbers) > 0 {
			latest, err = s.read(ctx, slices.Max(numbers))
		}
		if !errors.Is(err, blobstore.ErrNotFound) && (err != nil || latest.Token != "" && latest.Number >= expected) {
			break
		}
	}
	return latest, numbers, err
}

// remove deletes stamps from the lowest up, and stops at a failure. So a number is free again only
// when all below it are gone, by which a leader that has slept through it knows that it is late.
func (s stampStore) remove(ctx context.Context, numbers []uint64) (left []uint64, err error) {
	for ; len(numbers) > 0; numbers = numbers[1:] {
		if err := s.store.Delete(ctx, s.name(numbers[0])); err != nil {
			return numbers, err
		}
	}
	return nil, nil
}
