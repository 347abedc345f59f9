package raftlog

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"

	"github.com/hashicorp/raft"
)

const (
	entryVersion = 1

	// bbolt rewrites a whole leaf to add a key, and never splits a leaf of four keys or fewer, so
	// each large entry would be written about four times. Four empty spacers after a large
	// write make the last leaf a small one.
	// An entry's key is its index times keysPerEntry; its spacers follow.
	keysPerEntry    = 8
	spacers         = 4
	spaceAboveBytes = pageBytes

	// overheadBytes is added to each entry's size, so that a limit in bytes bounds their number too.
	overheadBytes = 4 << 10
)

func weight(entry *raft.Log) int64 { return int64(len(entry.Data)) + overheadBytes }

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

func checksum(parts ...[]byte) uint32 {
	var sum uint32
	for _, part := range parts {
		sum = crc32.Update(sum, castagnoli, part)
	}
	return sum
}

// seal returns the format version and the checksum of all that Raft reads in an entry.
func seal(entry *raft.Log) []byte {
	var head [17]byte
	binary.BigEndian.PutUint64(head[:], entry.Index)
	binary.BigEndian.PutUint64(head[8:], entry.Term)
	head[16] = byte(entry.Type)
	return binary.BigEndian.AppendUint32([]byte{entryVersion}, checksum(head[:], entry.Data))
}

func writeEntries(to raft.LogStore, entries []*raft.Log) error {
	rows := make([]*raft.Log, 0, len(entries)+spacers)
	for _, entry := range entries {
		key := entry.Index * keysPerEntry
		rows = append(rows, &raft.Log{Index: key, Term: entry.Term, Type: entry.Type, Data: entry.Data, Extensions: seal(entry)})
	}
	if commitBytes(entries) > spaceAboveBytes {
		key := rows[len(rows)-1].Index
		for i := range uint64(spacers) {
			rows = append(rows, &raft.Log{Index: key + 1 + i})
		}
	}
	return to.StoreLogs(rows)
}

func readEntry(from raft.LogStore, index uint64, entry *raft.Log) error {
	var row raft.Log
	if err := from.GetLog(index*keysPerEntry, &row); err != nil {
		return fmt.Errorf("entry %d: %w", index, err)
	}
	*entry = raft.Log{Index: index, Term: row.Term, Type: row.Type, Data: row.Data}
	if !bytes.Equal(row.Extensions, seal(entry)) {
		return fmt.Errorf("entry %d fails its checksum", index)
	}
	return nil
}

func deleteEntries(from raft.LogStore, first, last uint64) error {
	return from.DeleteRange(first*keysPerEntry, (last+1)*keysPerEntry-1)
}
