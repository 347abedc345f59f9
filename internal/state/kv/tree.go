package kv

import (
	"errors"
	"fmt"
	"strings"

	"github.com/cloakroom-mq/cloakroom/internal/system/boltfile"
)

// A tree is the pages of one transaction.
type tree struct {
	boltfile.Tree
	file *file
}

// readTree reads the meta page of the latest transaction. No other may be committing.
func (f *file) readTree(txID int) (tree, error) {
	pages, err := boltfile.Of(f.raw, pageSize, txID)
	return tree{pages, f}, f.pageDamage(err)
}

// checkMetaPages finds the damage that bbolt passes over by falling back on the transaction before.
// Open allows that, since the log can make up for it.
func (f *file) checkMetaPages() error {
	_, err := boltfile.Latest(f.raw, pageSize)
	return f.pageDamage(err)
}

// pageDamage turns a fault in a page into ErrDamaged, and leaves any other error as it is.
func (f *file) pageDamage(err error) error {
	if errors.As(err, new(boltfile.Fault)) {
		return f.damage(nil, err)
	}
	return err
}

// walk verifies the tree, and visits its records in order. Their bytes are reused. With a nil visit
// it stops before the records.
func (t tree) walk(visit func(key, sealed []byte) error) error {
	w := t.Walker()
	if _, err := w.FreePages(); err != nil {
		return t.file.pageDamage(err)
	}
	bucket, err := t.bucket(w)
	if err != nil || visit == nil {
		return err
	}
	tally := bucket.Sequence
	err = w.Records(bucket, func(key, sealed []byte) error {
		if _, err := t.file.verify(key, sealed); err != nil {
			return err
		}
		tally -= weight(sealed)
		return visit(key, sealed)
	})
	if err == nil && tally != 0 {
		return t.file.damage(nil, errTally)
	}
	return t.file.pageDamage(err)
}

// bucket returns the bucket of the records.
func (t tree) bucket(w *boltfile.Walker) (found boltfile.Bucket, err error) {
	buckets, err := w.Buckets()
	if err != nil {
		return found, t.file.pageDamage(err)
	}
	for _, b := range buckets {
		if b.Name == bucketName {
			found = b
		} else if strings.HasPrefix(b.Name, bucketFamily) {
			return found, fmt.Errorf("%s has the format %q, and this build reads %q: %w", t.file.path, b.Name, bucketName, ErrLaterFormat)
		}
	}
	if found.Name == "" {
		return found, t.file.damage(nil, errors.New("it holds no state"))
	}
	return found, nil
}
