package journal

// A Summary counts the entries of one journal. The caller stores it, and [Store] keeps it true.
// Times are Unix milliseconds.
type Summary struct {
	// Prefix is the number that begins each of the journal's keys. No two journals ever share one.
	Prefix uint64 `cbor:"1,keyasint"`
	// LastID is the highest lookup id given so far.
	LastID uint64 `cbor:"2,keyasint"`
	// LostID is the highest lookup id that retention or a purge has removed.
	LostID uint64 `cbor:"3,keyasint"`
	// StrippedID is a lookup id up to which no entry holds a blob.
	StrippedID uint64 `cbor:"4,keyasint"`
	// Count, Bytes and BlobBytes measure the entries, their envelopes and the blobs that they hold.
	Count     int64 `cbor:"5,keyasint"`
	Bytes     int64 `cbor:"6,keyasint"`
	BlobBytes int64 `cbor:"7,keyasint"`
	// OldestAt is no later than the time of the first entry.
	OldestAt  int64     `cbor:"8,keyasint"`
	Retention Retention `cbor:"9,keyasint"`
	// Cursors holds the last lookup id that each named spy has acknowledged.
	Cursors map[string]uint64 `cbor:"10,keyasint"`
	// EmptyID is a lookup id up to which there is no entry, so no search need start before it.
	EmptyID uint64 `cbor:"11,keyasint"`
	// Losses has the cursors that retention has overtaken.
	Losses map[string]Loss `cbor:"12,keyasint,omitempty"`
	// EndsAt is set while only its cursors keep the journal: it has neither entries nor a queue.
	EndsAt int64 `cbor:"13,keyasint,omitempty"`
}

// DefaultMaxAgeMillis is the age limit of a journal whose user has set none.
const DefaultMaxAgeMillis = 24 * 60 * 60 * 1000

// Retention bounds a journal.
type Retention struct {
	MaxAgeMillis int64 `cbor:"1,keyasint"`
	MaxBytes     int64 `cbor:"2,keyasint"`
	MaxBlobBytes int64 `cbor:"3,keyasint"`
	// AgeIsSet says that the user chose MaxAgeMillis, which then holds for unread entries too.
	AgeIsSet bool `cbor:"4,keyasint,omitempty"`
	// OfStream makes MaxBytes count the blobs too, and spare the newest entry.
	OfStream bool `cbor:"5,keyasint,omitempty"`
}

// ageIsDefault looks at the value too, because the first release stored no AgeIsSet.
func (r Retention) ageIsDefault() bool { return !r.AgeIsSet && r.MaxAgeMillis == DefaultMaxAgeMillis }

// An Entry is the copy of one consumed message.
type Entry struct {
	LookupID   uint64
	ConsumedAt int64
	ConsumedBy []byte
	Tag        uint32
	BlobBytes  int64
	// Stripped means that retention has let the envelope's blobs go.
	Stripped bool
	Envelope []byte
	// Shared is the id of the envelope, if it is one of a [queue.Shared], and else 0.
	Shared uint64
	// Arrival is that of the [queue.Message].
	Arrival uint64
}

// NextTrim returns the time from which Trim has work to do, unless only a change to j can give it some.
func (j *Summary) NextTrim() (at int64, ok bool) {
	if j.isTooLarge() || j.BlobBytes > j.Retention.MaxBlobBytes {
		return 0, true
	}
	return j.OldestAt + j.Retention.MaxAgeMillis, j.Count > 0 && j.skipGone(0) < j.ageMayTake()
}

func (j *Summary) isTooLarge() bool {
	if j.Retention.OfStream {
		return j.Count > 1 && j.Bytes+j.BlobBytes > j.Retention.MaxBytes
	}
	return j.Bytes > j.Retention.MaxBytes
}

// Purge empties j by giving it a new key prefix. The caller must Reclaim the old one.
func (j *Summary) Purge(newPrefix uint64) {
	*j = Summary{Prefix: newPrefix, LastID: j.LastID, LostID: j.LastID, Retention: j.Retention, Cursors: j.Cursors, Losses: j.Losses, EndsAt: j.EndsAt}
}

// count adds e to the summary if by is 1, and takes it out if by is -1.
func (j *Summary) count(e Entry, by int64) {
	j.Count += by
	j.Bytes += by * int64(len(e.Envelope))
	j.BlobBytes += by * e.BlobBytes
}

// skipGone raises after past the lookup ids that are known to have no entry.
func (j *Summary) skipGone(after uint64) uint64 {
	if j.Count == 0 {
		return j.LastID
	}
	return max(after, j.LostID, j.EmptyID)
}
