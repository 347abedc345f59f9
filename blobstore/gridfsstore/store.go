// Package gridfsstore keeps blobs in MongoDB, as GridFS files.
//
// It writes the two collections itself. The driver's streams take 16 MiB of buffer each, reach an
// offset by reading all before it, and leave no way to tell whose chunks a crash has left.
package gridfsstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"
	"net"
	"net/url"
	"strings"
	"sync/atomic"
	"time"

	"go.mongodb.org/mongo-driver/v2/bson"
	"go.mongodb.org/mongo-driver/v2/mongo"
	"go.mongodb.org/mongo-driver/v2/mongo/options"
	"go.mongodb.org/mongo-driver/v2/mongo/readpref"
	"go.mongodb.org/mongo-driver/v2/mongo/writeconcern"
	"go.mongodb.org/mongo-driver/v2/x/mongo/driver/connstring"

	"github.com/cloakroom-mq/cloakroom/blobstore"
	"github.com/cloakroom-mq/cloakroom/blobstore/internal/remote"
)

const (
	chunkBytes     = 255 << 10 // GridFS's usual size
	chunksPerBatch = 8
	// A chunk's number is a 32-bit integer.
	maxBatches = (1<<31 - 1) / chunksPerBatch
	closeTime  = 3 * time.Second
)

type store struct {
	location      string
	client        *mongo.Client
	files, chunks *mongo.Collection
	indexed       atomic.Bool
	spool         remote.Spool
}

// A file is a document of the files collection. Its id is its name, a slash and a random text, so
// that the chunks of an unfinished file show whose they are.
type file struct {
	ID         string    `bson:"_id"`
	Length     int64     `bson:"length"`
	ChunkSize  int32     `bson:"chunkSize"`
	UploadDate time.Time `bson:"uploadDate"`
	Filename   string    `bson:"filename"`
	// Sole is the name again, in a file made by CreateNew. It has a unique index, which Filename cannot
	// have: a file that is being replaced has two revisions.
	Sole string `bson:"sole,omitempty"`
}

// Open returns the store at a MongoDB connection string, without waiting for the server. Its
// database, and its extra option bucket, are both "cloakroom" unless given. Whatever it says, writes
// wait for a majority's journals and reads go to the primary.
func Open(uri string) (blobstore.Store, error) {
	// The driver would take what follows an @ in a password for the host and the database, which are logged.
	_, afterLogin, _ := strings.Cut(uri, "@")
	if beforeValues, _, _ := strings.Cut(afterLogin, "="); strings.Contains(beforeValues, "@") {
		return nil, errors.New("the MongoDB connection string has a second @: the user name and password must be percent-encoded")
	}
	parsed, err := connstring.ParseAndValidate(uri)
	if err != nil {
		return nil, cmp.Or(failedLookup(err, uri), fmt.Errorf("the MongoDB connection string is malformed: %s", withoutSecrets(err, uri)))
	}
	bucket := "cloakroom"
	if given := parsed.UnknownOptions["bucket"]; len(given) > 0 {
		bucket = cmp.Or(given[0], bucket)
	}
	durable := &writeconcern.WriteConcern{W: writeconcern.WCMajority, Journal: new(true)}
	client, err := mongo.Connect(options.Client().SetServerSelectionTimeout(10 * time.Second).ApplyURI(uri).
		SetWriteConcern(durable).SetReadPreference(readpref.Primary()))
	if err != nil {
		return nil, cmp.Or(failedLookup(err, uri), fmt.Errorf("MongoDB: %s", withoutSecrets(err, uri)))
	}
	db := client.Database(cmp.Or(parsed.Database, "cloakroom"))
	return &store{
		location: fmt.Sprintf("%s://%s/%s?bucket=%s", parsed.Scheme, strings.Join(parsed.RawHosts, ","), db.Name(), url.QueryEscape(bucket)),
		client:   client,
		files:    db.Collection(bucket + ".files"),
		chunks:   db.Collection(bucket + ".chunks"),
		spool:    remote.Spool{PartBytes: chunksPerBatch * chunkBytes, MaxParts: maxBatches},
	}, nil
}

// failedLookup returns nil unless err is from DNS. The driver has one error for that and for a malformed
// string, so the string is read again as one that needs no lookup. Its host is not quoted, since it could be
// part of a badly escaped password.
func failedLookup(err error, uri string) error {
	rest, looksUp := strings.CutPrefix(uri, connstring.SchemeMongoDBSRV+":")
	if !looksUp || !errors.Is(err, connstring.ErrInvalidConnString) {
		return nil
	}
	rest, _, _ = strings.Cut(rest, "?")
	plain, _ := connstring.Parse(connstring.SchemeMongoDB + ":" + rest)
	if plain == nil || len(plain.RawHosts) != 1 || strings.Contains(plain.RawHosts[0], ":") {
		return nil
	}
	return fmt.Errorf("MongoDB: %w", &net.DNSError{Name: "of the host in DNS", Err: "found no SRV record that can be used"})
}

// withoutSecrets withholds an error that could quote part of a badly escaped password.
func withoutSecrets(err error, uri string) string {
	if strings.Contains(uri, "@") || strings.Contains(strings.ToLower(uri), "password") {
		return "check its form, the files that it names, and that the user name and password are percent-encoded"
	}
	return err.Error()
}

// String returns the store's address without credentials.
func (s *store) String() string { return s.location }

func (s *store) explain(name string, err error) error {
	if err == nil {
		return nil
	}
	if errors.Is(err, mongo.ErrNoDocuments) {
		err = blobstore.ErrNotFound
	}
	return fmt.Errorf("%s: %s: %w", s, name, err)
}

func doc[T any](key string, value T) bson.D { return bson.D{{Key: key, Value: value}} }

// startsWith matches a prefix as a range, which an index serves. No character of a name sorts after '~'.
func startsWith(field, prefix string) bson.D {
	return doc(field, append(doc("$gte", prefix), doc("$lt", prefix+"~")...))
}

// find returns the latest file of a name.
func (s *store) find(ctx context.Context, name string) (file, error) {
	var f file
	err := s.files.FindOne(ctx, doc("filename", name), options.FindOne().SetSort(doc("uploadDate", -1))).Decode(&f)
	return f, s.explain(name, err)
}

func (s *store) Size(ctx context.Context, name string) (int64, error) {
	f, err := s.find(ctx, name)
	return f.Length, err
}

func (s *store) Delete(ctx context.Context, name string) error {
	if err := blobstore.CheckName(name); err != nil {
		return err
	}
	ids, err := s.revisions(ctx, name)
	if err == nil {
		err = s.remove(ctx, ids)
	}
	return s.explain(name, err)
}

func (s *store) revisions(ctx context.Context, name string) ([]string, error) {
	var ids []string
	err := s.files.Distinct(ctx, "_id", doc("filename", name)).Decode(&ids)
	return ids, err
}

// remove deletes files before their chunks: Tidy finds chunks that are left, and no one sees half a file.
func (s *store) remove(ctx context.Context, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	_, err := s.files.DeleteMany(ctx, doc("_id", doc("$in", ids)))
	if err == nil {
		_, err = s.chunks.DeleteMany(ctx, doc("files_id", doc("$in", ids)))
	}
	return err
}

// each yields the files of a cursor, and closes it.
func (s *store) each(ctx context.Context, query func() (*mongo.Cursor, error)) iter.Seq2[file, error] {
	return func(yield func(file, error) bool) {
		cursor, err := query()
		if err == nil {
			defer cursor.Close(ctx)
		}
		for err == nil && cursor.Next(ctx) {
			var f file
			if err = cursor.Decode(&f); err == nil && !yield(f, nil) {
				return
			}
		}
		if err == nil {
			err = cursor.Err()
		}
		if err != nil {
			yield(file{}, s.explain("listing", err))
		}
	}
}

func (s *store) List(ctx context.Context, prefix string) iter.Seq2[blobstore.Object, error] {
	return func(yield func(blobstore.Object, error) bool) {
		latestFirst := options.Find().SetSort(append(doc("filename", -1), doc("uploadDate", -1)...))
		var previous string
		for f, err := range s.each(ctx, func() (*mongo.Cursor, error) { return s.files.Find(ctx, startsWith("filename", prefix), latestFirst) }) {
			if err == nil && (f.Filename == previous || blobstore.CheckName(f.Filename) != nil) {
				continue
			}
			previous = f.Filename
			if !yield(blobstore.Object{Name: f.Filename, Size: f.Length}, err) {
				return
			}
		}
	}
}

func (s *store) Tidy(ctx context.Context, prefix string, abandoned func(string) bool) error {
	orphans := mongo.Pipeline{
		doc("$match", startsWith("files_id", prefix)),
		doc("$sort", doc("files_id", 1)),
		doc("$group", doc("_id", "$files_id")),
		doc("$lookup", bson.M{"from": s.files.Name(), "localField": "_id", "foreignField": "_id", "as": "file"}),
		doc("$match", doc("file", doc("$size", 0))),
	}
	for orphan, err := range s.each(ctx, func() (*mongo.Cursor, error) { return s.chunks.Aggregate(ctx, orphans) }) {
		if err != nil {
			return err
		}
		if name, _, ours := strings.Cut(orphan.ID, "/"); ours && abandoned(name) {
			if err := (&upload{store: s, name: name, id: orphan.ID}).Abort(ctx); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *store) Close() error {
	ctx, cancel := context.WithTimeout(context.Background(), closeTime)
	defer cancel()
	return s.client.Disconnect(ctx)
}
