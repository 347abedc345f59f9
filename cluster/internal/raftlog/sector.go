package raftlog

import (
	"encoding/binary"
	"errors"
	"hash/crc32"

	"github.com/hashicorp/raft"
)

// The tail file is two halves, which are filled in turn. One filling of a half is a lap, and one append
// is a commit. A commit begins on a fresh block, so that no write touches what an earlier one made durable.
//
//	commit  its length u32, then for each entry: index u64, term u64, type u8, length u32, data
//	sector  488 bytes of a commit, the stamp, a checksum that also covers the sector's place in the file
//	stamp   the file's id u64, the lap u64, the place of the commit's first sector u32
//
// A disk writes a sector whole or not at all, and every sector has a checksum from the file's first
// moment. So a power cut leaves each sector of its commit either new or as it was, and sound in both
// cases. A sector that is not sound has been damaged, even if it is in the very last commit.
const (
	tailBytes     = 2 << 20
	sectorBytes   = 512
	halfSectors   = tailBytes / 2 / sectorBytes
	blockSectors  = pageBytes / sectorBytes
	stampBytes    = 8 + 8 + 4
	sectorPayload = sectorBytes - stampBytes - 4

	commitHeadBytes = 4
	entryHeadBytes  = 8 + 8 + 1 + 4
)

// A stamp says which commit a sector is part of. Laps count from 1, and a sector that no commit has used has lap 0.
type stamp struct {
	file, lap uint64
	start     int
}

// halfStart returns the place of a lap's first sector.
func halfStart(lap uint64) int { return int((lap+1)%2) * halfSectors }

// commitSectors returns the room that a commit of some bytes takes.
func commitSectors(bytes int) int {
	const blockPayload = blockSectors * sectorPayload
	return (bytes + blockPayload - 1) / blockPayload * blockSectors
}

func sectorSum(sector []byte, place int) uint32 {
	return crc32.Update(uint32(place), castagnoli, sector[:sectorBytes-4])
}

// fillSectors spreads a commit over sectors, the first of which is at the stamp's start.
func fillSectors(sectors, commit []byte, s stamp) {
	for place := s.start; len(sectors) > 0; place++ {
		n := copy(sectors[:sectorPayload], commit)
		clear(sectors[n:sectorPayload])
		binary.BigEndian.PutUint64(sectors[sectorPayload:], s.file)
		binary.BigEndian.PutUint64(sectors[sectorPayload+8:], s.lap)
		binary.BigEndian.PutUint32(sectors[sectorPayload+16:], uint32(s.start))
		binary.BigEndian.PutUint32(sectors[sectorBytes-4:], sectorSum(sectors, place))
		sectors, commit = sectors[sectorBytes:], commit[n:]
	}
}

// A tailImage is the bytes of a whole tail file.
type tailImage []byte

func (t tailImage) sector(place int) (payload []byte, s stamp, sound bool) {
	sector := t[place*sectorBytes:][:sectorBytes]
	s = stamp{
		file:  binary.BigEndian.Uint64(sector[sectorPayload:]),
		lap:   binary.BigEndian.Uint64(sector[sectorPayload+8:]),
		start: int(binary.BigEndian.Uint32(sector[sectorPayload+16:])),
	}
	return sector[:sectorPayload], s, sectorSum(sector, place) == binary.BigEndian.Uint32(sector[sectorBytes-4:])
}

func commitBytes(entries []*raft.Log) int {
	bytes := commitHeadBytes
	for _, entry := range entries {
		bytes += entryHeadBytes + len(entry.Data)
	}
	return bytes
}

func appendCommit(b []byte, entries []*raft.Log) []byte {
	b = binary.BigEndian.AppendUint32(b, uint32(commitBytes(entries)))
	for _, entry := range entries {
		b = binary.BigEndian.AppendUint64(b, entry.Index)
		b = binary.BigEndian.AppendUint64(b, entry.Term)
		b = binary.BigEndian.AppendUint32(append(b, byte(entry.Type)), uint32(len(entry.Data)))
		b = append(b, entry.Data...)
	}
	return b
}

var errMalformedCommit = errors.New("a commit is malformed")

func parseCommit(commit []byte) (entries []*raft.Log, _ error) {
	for rest := commit[commitHeadBytes:]; len(rest) > 0; {
		if len(rest) < entryHeadBytes {
			return nil, errMalformedCommit
		}
		entry := &raft.Log{Index: binary.BigEndian.Uint64(rest), Term: binary.BigEndian.Uint64(rest[8:]), Type: raft.LogType(rest[16])}
		size := binary.BigEndian.Uint32(rest[17:])
		rest = rest[entryHeadBytes:]
		if uint64(size) > uint64(len(rest)) {
			return nil, errMalformedCommit
		}
		entry.Data, rest = rest[:size:size], rest[size:]
		entries = append(entries, entry)
	}
	return entries, nil
}
