package gridfsstore

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"strings"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"

	"github.com/cloakroom-mq/cloakroom/blobstore"
)

// A chunk is a document of the chunks collection.
type chunk struct {
	ID     bson.ObjectID `bson:"_id"`
	FileID string        `bson:"files_id"`
	N      int32         `bson:"n"`
	Data   []byte        `bson:"data"`
}

func (s *store) Create(ctx context.Context, name string, _ int64) (blobstore.Writer, error) {
	return s.create(ctx, name, false)
}

func (s *store) CreateNew(ctx context.Context, name string, _ int64) (blobstore.Writer, error) {
	return s.create(ctx, name, true)
}

func (s *store) create(ctx context.Context, name string, exclusive bool) (blobstore.Writer, error) {
	if err := blobstore.CheckName(name); err != nil {
		return nil, err
	}
	if err := s.ensureIndexes(ctx); err != nil {
		return nil, s.explain(name, err)
	}
	// Without a hint the parts keep their size, on which the numbers of the chunks depend.
	return s.spool.NewWriter(ctx, &upload{store: s, name: name, id: name + "/" + rand.Text(), exclusive: exclusive}, -1), nil
}

// ensureIndexes makes the two indexes that GridFS prescribes, and the one on which CreateNew relies.
func (s *store) ensureIndexes(ctx context.Context) error {
	if s.indexed.Load() {
		return nil
	}
	_, err := s.files.Indexes().CreateOne(ctx, mongo.IndexModel{Keys: append(doc("filename", 1), doc("uploadDate", 1)...)})
	if err == nil {
		_, err = s.chunks.Indexes().CreateOne(ctx, mongo.IndexModel{Keys: append(doc("files_id", 1), doc("n", 1)...), Options: options.Index().SetUnique(true)})
	}
	if err == nil {
		_, err = s.files.Indexes().CreateOne(ctx, mongo.IndexModel{Keys: doc("sole", 1), Options: options.Index().SetUnique(true).SetSparse(true)})
	}
	s.indexed.Store(err == nil)
	return err
}

type upload struct {
	*store
	name, id  string
	exclusive bool
}

func (u *upload) Whole(ctx context.Context, body *io.SectionReader) error {
	if err := u.Part(ctx, 0, body); err != nil {
		return err
	}
	return u.Complete(ctx, 1, body.Size())
}

// Begin has nothing to do: the first chunk begins a file.
func (u *upload) Begin(context.Context) error { return nil }

func (u *upload) Part(ctx context.Context, n int, body *io.SectionReader) error {
	var batch []chunk
	for left := body.Size(); left > 0; left -= chunkBytes {
		data := make([]byte, min(left, chunkBytes))
		if _, err := io.ReadFull(body, data); err != nil {
			return err
		}
		batch = append(batch, chunk{ID: bson.NewObjectID(), FileID: u.id, N: int32(n*chunksPerBatch + len(batch)), Data: data})
	}
	if len(batch) == 0 {
		return nil
	}
	_, err := u.chunks.InsertMany(ctx, batch)
	return u.explain(u.name, err)
}

func (u *upload) Complete(ctx context.Context, _ int, size int64) error {
	older, err := u.revisions(ctx, u.name)
	if err != nil {
		return u.explain(u.name, err)
	}
	f := file{ID: u.id, Length: size, ChunkSize: chunkBytes, UploadDate: time.Now(), Filename: u.name}
	if u.exclusive {
		if len(older) > 0 {
			return u.yield(ctx)
		}
		f.Sole = u.name
	}
	// The server knows a retryable write that has landed, so a duplicate is always another's file.
	_, err = u.files.InsertOne(ctx, f)
	if u.exclusive && mongo.IsDuplicateKeyError(err) {
		return u.yield(ctx)
	}
	if err == nil {
		err = u.remove(ctx, older)
	}
	return u.explain(u.name, err)
}

// yield ends an upload whose name is taken.
func (u *upload) yield(ctx context.Context) error {
	_ = u.Abort(ctx) // Tidy gets another chance
	return u.explain(u.name, blobstore.ErrExists)
}

// Abort spares the chunks of a file whose commit went through after all.
func (u *upload) Abort(ctx context.Context) error {
	committed, err := u.files.CountDocuments(ctx, doc("_id", u.id))
	if err == nil && committed == 0 {
		_, err = u.chunks.DeleteMany(ctx, doc("files_id", u.id))
	}
	return u.explain(u.name, err)
}

func (s *store) Read(ctx context.Context, name string, offset, length int64) (io.ReadCloser, error) {
	f, err := s.find(ctx, name)
	if err != nil {
		return nil, err
	}
	if f.ChunkSize <= 0 {
		return nil, s.explain(name, fmt.Errorf("%w: its chunk size is %d", blobstore.ErrDamaged, f.ChunkSize))
	}
	if rest := f.Length - offset; length < 0 || length > rest {
		length = rest
	}
	if length <= 0 {
		return io.NopCloser(strings.NewReader("")), nil
	}
	size := int64(f.ChunkSize)
	numbers := append(doc("$gte", offset/size), doc("$lte", (offset+length-1)/size)...)
	cursor, err := s.chunks.Find(ctx, append(doc("files_id", f.ID), doc("n", numbers)...), options.Find().SetSort(doc("n", 1)).SetBatchSize(chunksPerBatch))
	if err != nil {
		return nil, s.explain(name, err)
	}
	return &reader{store: s, ctx: ctx, file: f, cursor: cursor, pos: offset, end: offset + length}, nil
}

type reader struct {
	store    *store
	ctx      context.Context
	file     file
	cursor   *mongo.Cursor
	pos, end int64
	unread   []byte // of the cursor's document
}

func (r *reader) Read(p []byte) (int, error) {
	if r.pos == r.end {
		return 0, io.EOF
	}
	if len(r.unread) == 0 {
		if err := r.nextChunk(); err != nil {
			return 0, r.store.explain(r.file.Filename, err)
		}
	}
	n := copy(p[:min(int64(len(p)), r.end-r.pos)], r.unread)
	r.unread, r.pos = r.unread[n:], r.pos+int64(n)
	return n, nil
}

func (r *reader) nextChunk() error {
	size := int64(r.file.ChunkSize)
	want := r.pos / size
	if r.cursor.Next(r.ctx) {
		n, _ := r.cursor.Current.Lookup("n").AsInt64OK()
		_, data, _ := r.cursor.Current.Lookup("data").BinaryOK()
		if n == want && int64(len(data)) == min(size, r.file.Length-want*size) {
			r.unread = data[r.pos%size:]
			return nil
		}
	} else if err := r.cursor.Err(); err != nil {
		return err
	}
	return fmt.Errorf("%w: chunk %d is lacking, or has the wrong size", blobstore.ErrDamaged, want)
}

func (r *reader) Close() error { return r.cursor.Close(r.ctx) }
