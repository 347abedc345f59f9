package journal

import (
	"encoding/binary"
	"iter"

	"github.com/cloakroom-mq/cloakroom/internal/varint"
)

// Entries that are appended together share a record, a block, because a record for each would cost
// more than the rest of a small message's way. A block is named by the last lookup id that it was
// given, so a seek for any id finds it. It is never empty.
//
// A key is 'j', the key prefix, a section and the section's own fields, all big-endian:
//
//	blocks  block
//	tags    span, tag, block
//
// A span is a range of lookup ids. Entries come and go at the ends of a journal, and with spans so
// do their keys in the index, however many tags there are. A checkpoint then rewrites few pages.
const (
	table = 'j'

	sectionBlocks = 'e'
	sectionTags   = 't'

	prefixBytes  = 1 + 8
	sectionBytes = prefixBytes + 1
	tagPrefix    = sectionBytes + 8 + 4

	spanBits = 14
	// Two blocks fill a page of the state's file. Only a block of one entry may be larger.
	maxBlockBytes   = 8000
	maxBlockEntries = 64
)

func (s *Store) sectionKey(prefix uint64, section byte) []byte {
	return append(binary.BigEndian.AppendUint64(append(s.key[:0], table), prefix), section)
}

func (s *Store) blockKey(j *Summary, block uint64) []byte {
	return binary.BigEndian.AppendUint64(s.sectionKey(j.Prefix, sectionBlocks), block)
}

func (s *Store) tagKey(j *Summary, tag uint32, block uint64) []byte {
	key := binary.BigEndian.AppendUint64(s.sectionKey(j.Prefix, sectionTags), block>>spanBits)
	return binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint32(key, tag), block)
}

// keyBlock returns the block with which every key ends.
func keyBlock(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }

func appendEntry(block []byte, e Entry) []byte {
	block = varint.AppendFlags(varint.AppendUint(block, e.LookupID), e.Stripped, e.Shared != 0, e.Arrival != 0)
	if e.Arrival != 0 {
		block = varint.AppendUint(block, e.Arrival)
	}
	block = varint.AppendInts(block, e.ConsumedAt, int64(e.Tag), e.BlobBytes)
	block = varint.AppendBytes(block, e.ConsumedBy)
	if e.Shared != 0 {
		return varint.AppendUint(block, e.Shared)
	}
	return varint.AppendBytes(block, e.Envelope)
}

// whole gives an entry that was read from a block its shared envelope.
func (s *Store) whole(e Entry) Entry {
	if e.Shared != 0 {
		_, e.Envelope = s.shared.Get(e.Shared)
	}
	return e
}

// entriesOf trusts its input, which the Tx has verified. It leaves shared envelopes out.
func entriesOf(block []byte) iter.Seq[Entry] {
	return func(yield func(Entry) bool) {
		for len(block) > 0 {
			r := varint.NewReader(block)
			e := Entry{LookupID: r.Uint()}
			var shared, numbered bool
			r.Flags(&e.Stripped, &shared, &numbered)
			if numbered {
				e.Arrival = r.Uint()
			}
			e.ConsumedAt, e.Tag, e.BlobBytes = r.Int(), uint32(r.Int()), r.Int()
			e.ConsumedBy = r.Bytes()
			if shared {
				e.Shared = r.Uint()
			} else {
				e.Envelope = r.Bytes()
			}
			block = r.Rest()
			if !yield(e) {
				return
			}
		}
	}
}
