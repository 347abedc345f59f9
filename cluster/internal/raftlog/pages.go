package raftlog

import (
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"github.com/cloakroom-mq/cloakroom/internal/system/boltfile"
)

// checkPages returns the range of entries in a file whose structure is sound.
func checkPages(path string) (first, last uint64, err error) {
	file, err := os.Open(path)
	if err != nil {
		return 0, 0, err
	}
	defer func() { _ = file.Close() }()
	tree, err := boltfile.Latest(file, pageBytes)
	if err != nil {
		return 0, 0, err
	}
	w := tree.Walker()
	buckets, err := w.Buckets()
	if err != nil {
		return 0, 0, err
	}
	if len(buckets) != 2 || buckets[0].Name != "conf" || buckets[1].Name != "logs" {
		return 0, 0, errors.New("a bucket is missing")
	}
	if err := w.Records(buckets[0], func(_, _ []byte) error { return nil }); err != nil {
		return 0, 0, err
	}
	err = w.Records(buckets[1], func(key, _ []byte) error {
		if len(key) != 8 {
			return fmt.Errorf("a key is out of place after entry %d", last)
		}
		last = binary.BigEndian.Uint64(key) / keysPerEntry
		if first == 0 {
			first = last
		}
		return nil
	})
	return first, last, err
}
