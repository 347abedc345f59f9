package packs

import (
	"bytes"
	"context"
	"errors"
	"io"
	"slices"
	"testing"
	"testing/iotest"
	"time"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/claim"
)

func TestVerifyNoticesEveryFlippedByteAndEveryCut(t *testing.T) {
	t.Parallel()
	n := startLeader(t, Config{})
	id := n.ledger.place(n.publishTogether(noise(30), noise(40))[0]).Pack
	good := n.raw(id)
	for i := range good {
		flipped := slices.Clone(good)
		flipped[i] ^= 0x10
		wantErr(t, Verify(bytes.NewReader(flipped), id), ErrDamaged)
		wantErr(t, Verify(bytes.NewReader(good[:i]), id), ErrDamaged)
	}
	wantErr(t, Verify(bytes.NewReader(append(good, 0)), id), ErrDamaged)
	wantErr(t, Verify(bytes.NewReader(good), claim.PackID{Term: 9, Seq: id.Seq}), ErrDamaged)

	streamed := n.ledger.place(n.publish(noise(5 * blockSize))).Pack
	good = n.raw(streamed)
	for _, end := range []int{len(good) - 1, len(good) - trailerSize, len(good) - trailerSize - blockStride, int(headerSize(0))} {
		wantErr(t, Verify(bytes.NewReader(good[:end]), streamed), ErrDamaged)
	}
}

func TestABrokenConnectionIsNotDamage(t *testing.T) {
	t.Parallel()
	n := startLeader(t, Config{})
	id := n.ledger.place(n.publish(noise(5000))).Pack
	for _, broken := range []error{io.ErrUnexpectedEOF, errors.Join(errors.New("GET"), io.EOF)} {
		err := Verify(io.MultiReader(bytes.NewReader(n.raw(id)[:100]), iotest.ErrReader(broken)), id)
		if err == nil || errors.Is(err, ErrDamaged) {
			t.Errorf("%v gave error %v", broken, err)
		}
	}
}

func TestDamageIsNeverReadAsGoodAndSparesNeighbours(t *testing.T) {
	t.Parallel()
	for _, pageBytes := range []int64{0, WholePack} {
		n := startLeader(t, Config{PageBytes: pageBytes})
		ids := n.publishTogether(noise(5000), noise(2*blockSize), noise(7000))
		victim := n.ledger.blob(ids[1])
		n.flipBit(victim.Place.Pack, victim.Place.Offset+blockStride+10)

		got, err := n.read(victim)
		wantErr(t, err, ErrDamaged)
		if !bytes.Equal(got, noise(2 * blockSize)[:blockSize]) {
			t.Fatalf("%d bytes came out; want the sound block alone", len(got))
		}
		n.wantBody(ids[0], noise(5000))
		n.wantBody(ids[2], noise(7000))
	}
}

func TestAnExportSavesWhatFollowsDamageInAnEncryptedPack(t *testing.T) {
	key, err := blobstore.GenerateKey()
	check(t, err)
	keys, err := blobstore.ParseKeys(key)
	check(t, err)
	disk, backup := blobstore.NewMemory(), blobstore.NewMemory()
	cfg := noBackground
	cfg.Store = blobstore.Encrypt(disk, keys)
	n := startLeader(t, cfg)
	ids := n.publishTogether(noise(3*salvageStep), noise(7000))
	victim, neighbour := n.ledger.blob(ids[0]), n.ledger.blob(ids[1])
	startNode(t, n.ledger, Config{Store: disk}).flipBit(victim.Place.Pack, salvageStep+5000)

	wantErr(t, n.Export(t.Context(), victim.Place.Pack, backup), ErrDamaged)
	restored := startNode(t, n.ledger, Config{Store: backup})
	restored.wantBody(ids[1], noise(7000))
	if _, err = restored.read(victim); victim.Place.Pack != neighbour.Place.Pack || !errors.Is(err, ErrDamaged) {
		t.Errorf("the bodies are in packs %v and %v, and reading the damaged one gave %v", victim.Place.Pack, neighbour.Place.Pack, err)
	}
}

func TestTruncationLossAndOutageAreToldApart(t *testing.T) {
	t.Parallel()
	outage := errors.New("unreachable")
	var absent error
	n := startLeader(t, Config{Shared: true, Present: func(context.Context) error { return absent }})
	blob := n.ledger.blob(n.publish(noise(5000)))

	n.store.setDown(outage)
	_, err := n.read(blob)
	if wantErr(t, err, outage); isFinal(err) {
		t.Fatalf("an outage is final: %v", err)
	}
	n.store.setDown(nil)

	n.overwrite(n.name(blob.Place.Pack), n.raw(blob.Place.Pack)[:1000])
	_, err = n.read(blob)
	wantErr(t, err, ErrDamaged)

	check(t, n.store.Delete(t.Context(), n.name(blob.Place.Pack)))
	_, err = n.read(blob)
	wantErr(t, err, ErrMissing)

	absent = errors.New("no marker: an empty mount point")
	if _, err = n.read(blob); isFinal(err) {
		t.Fatalf("a store without its marker proves a loss: %v", err)
	}
}

func TestABodyThatHasBegunWaitsOutAnOutage(t *testing.T) {
	t.Parallel()
	n := startLeader(t, Config{Shared: true})
	body := noise(6 * blockSize)
	r, err := n.Open(t.Context(), n.ledger.blob(n.publish(body)))
	check(t, err)
	defer func() { _ = r.Close() }()
	r.closeSource()
	n.store.setDown(errors.New("unreachable"))

	var got bytes.Buffer
	copied := make(chan error)
	go func() { _, err := io.Copy(&got, r); copied <- err }()
	eventually(t, "the reader has tried the store", func() bool { _, reads := n.store.counts(); return reads > 1 })
	n.store.setDown(nil)
	if err := <-copied; err != nil || !bytes.Equal(got.Bytes(), body) {
		t.Fatalf("got %d bytes and error %v", got.Len(), err)
	}
}

func TestNeighboursInARemotePackCostOneRequest(t *testing.T) {
	t.Parallel()
	n := startLeader(t, Config{Shared: true, PageBytes: WholePack})
	var bodies [][]byte
	for i := range 50 {
		bodies = append(bodies, noise(64<<10+i))
	}
	for i, id := range slices.Backward(n.publishTogether(bodies...)) {
		n.wantBody(id, bodies[i])
	}
	if _, reads := n.store.counts(); reads != 1 {
		t.Fatalf("%d reads of the store", reads)
	}
}

func TestADeliveryThatHasBegunOutwaitsAnyOutage(t *testing.T) {
	t.Parallel()
	n := startLeader(t, Config{Shared: true})
	body := noise(2 * blockSize)
	blob := n.ledger.blob(n.publish(body))
	impatient := startNode(t, n.ledger, Config{Store: n.store.Store, Patience: time.Nanosecond})
	r, err := impatient.Open(t.Context(), blob)
	check(t, err)
	defer func() { _ = r.Close() }()
	_, err = r.Next()
	check(t, err)
	r.closeSource()
	impatient.store.setDown(errors.New("unreachable"))

	next := make(chan []byte)
	go func() { run, _ := r.Next(); next <- run }()
	eventually(t, "the reader has tried twice", func() bool { _, reads := impatient.store.counts(); return reads > 2 })
	impatient.store.setDown(nil)
	if !bytes.Equal(<-next, body[blockSize:]) {
		t.Fatal("the rest of the body did not come")
	}
}

func TestOneBodyFromEachOfManyPacksDoesNotFetchThemAll(t *testing.T) {
	t.Parallel()
	const packs, packBytes, bodyBytes = 100, 4 << 20, 8 << 10
	var fetched int
	zeros := make([]byte, packBytes)
	cache := newPageCache(WholePack, func(context.Context, claim.PackID, int64, int64) (io.ReadCloser, error) {
		fetched++
		return io.NopCloser(bytes.NewReader(zeros)), nil
	})
	read := func(seq uint64, offset int64) (cached bool) {
		id := claim.PackID{Term: 1, Seq: seq}
		if cached = cache.pays(id, offset, bodyBytes); cached {
			_, err := cache.read(t.Context(), id, offset).Read(make([]byte, bodyBytes))
			check(t, err)
		}
		return cached
	}
	for seq := range uint64(packs) {
		read(seq, 0)
	}
	if fetched > 12 {
		t.Fatalf("%d of %d packs were fetched whole", fetched, packs)
	}
	direct := 0
	for offset := int64(0); offset < packBytes; offset += bodyBytes {
		if !read(packs, offset) {
			direct++
		}
	}
	if direct > packBytes/bodyBytes/10 {
		t.Fatalf("a pack that is read in order took %d requests", direct)
	}
}
