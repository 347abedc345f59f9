package rest

import (
	"bytes"
	"io"
	"log/slog"
	"math/rand/v2"
	"testing"
)

func unseekable(t *testing.T, spool Spool, size int) (content []byte, r replay) {
	content = make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(content)
	r, err := spool.replayable(t.Context(), io.MultiReader(bytes.NewReader(content)), slog.Default())
	if err != nil {
		t.Fatal(err)
	}
	return content, r
}

func TestAStreamThatCannotSeekIsReplayedFromAnyPoint(t *testing.T) {
	content, r := unseekable(t, Spool{}, 3*recordInMemory)
	defer r.discard()
	for _, cut := range []int{0, 1, recordInMemory - 7, 100, 2 * recordInMemory, recordInMemory + 1, len(content), len(content)} {
		got, err := io.ReadAll(io.LimitReader(r, int64(cut)))
		if err != nil || !bytes.Equal(got, content[:cut]) {
			t.Fatalf("the first %d bytes differ: %v", cut, err)
		}
		if err := r.rewind(); err != nil {
			t.Fatal(err)
		}
	}
}

func TestWithoutATemporaryFileTheStreamStillPassesOnce(t *testing.T) {
	content, r := unseekable(t, Spool{Off: true}, 2*recordInMemory)
	defer r.discard()
	if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, content) {
		t.Errorf("the content differs: %v", err)
	}
	if r.rewind() == nil {
		t.Error("it claims to start again without a record")
	}
}

func TestTheRecordGoesOnPastAGibibyte(t *testing.T) {
	const skipped = 1 << 30 // a hole in the file stands for what came before
	content, r := unseekable(t, Spool{Dir: t.TempDir()}, 100)
	defer r.discard()
	record := r.(*recording)
	record.size, record.offset = skipped, skipped
	if _, err := io.ReadAll(r); err != nil {
		t.Fatal(err)
	}
	if err := r.rewind(); err != nil {
		t.Fatal(err)
	}
	record.offset = skipped
	if got, err := io.ReadAll(r); err != nil || !bytes.Equal(got, content) {
		t.Errorf("the content differs: %v", err)
	}
}
