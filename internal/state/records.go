package state

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/fxamacker/cbor/v2"

	"github.com/cloakroom-mq/cloakroom/internal/varint"
)

// A key starts with its table. Packages queue and journal own 'q' and 'j'. Tables load in this
// order, so each comes after those that it refers to.
const (
	tableMeta       = 'A'
	tableSetting    = 'B'
	tableUser       = 'C'
	tableVHost      = 'D'
	tablePermission = 'E'
	tablePolicy     = 'F'
	tableExchange   = 'G'
	tableQueue      = 'H'
	tableBinding    = 'I'
	tableJournal    = 'J'
	tableSchedule   = 'P'
	tableProgress   = 'Q'

	tableImport        = 'V'
	tableCondemned     = 'W'
	tableDiscardLog    = 'X'
	tableDiscardTotals = 'Y'

	// These stay on disk until they are needed.
	tableBlob        = 'b'
	tableDuplicate   = 'd'
	tableLeftover    = 'g'
	tableImportSlice = 'i'
	tablePackBlob    = 'o'
	tablePack        = 'p'
	tableProducer    = 'r'
	tablePartial     = 's'
	tableTimer       = 't'
	tableDiscard     = 'x'
)

func nameKey(table byte, names ...string) []byte {
	key := []byte{table}
	for _, name := range names {
		key = varint.AppendBytes(key, name)
	}
	return key
}

func numberKey(table byte, numbers ...uint64) []byte {
	key := append(make([]byte, 0, 1+8*len(numbers)), table)
	for _, n := range numbers {
		key = binary.BigEndian.AppendUint64(key, n)
	}
	return key
}

// keyNumber returns the i-th number of a numberKey.
func keyNumber(key []byte, i int) uint64 { return binary.BigEndian.Uint64(key[1+8*i:]) }

// Rare records and commands are CBOR with numbered fields, so a later level can add to them.
// AMQP's names are bytes, and need not be UTF-8.
var (
	encoding, _ = cbor.EncOptions{Sort: cbor.SortCoreDeterministic}.EncMode()
	decoding    = newDecoding(cbor.ExtraDecErrorNone)
	// A replica that passed over a field of a command would part from the others.
	commandDecoding = newDecoding(cbor.ExtraDecErrorUnknownField)
)

func newDecoding(errors cbor.ExtraDecErrorCond) cbor.DecMode {
	options := cbor.DecOptions{UTF8: cbor.UTF8DecodeInvalid, MaxArrayElements: math.MaxInt32, MaxMapPairs: math.MaxInt32, ExtraReturnErrors: errors}
	mode, _ := options.DecMode() // fails only on options that are out of range
	return mode
}

func marshal[T any](record T) []byte {
	data, err := encoding.Marshal(record)
	if err != nil {
		panic(fmt.Sprintf("state: %T cannot be encoded: %v", record, err)) // a property of the type, not of the data
	}
	return data
}

func store[T any](m *Machine, key []byte, record T) { m.db.Put(key, marshal(record)) }

// unmarshal poisons the machine if value is no T.
func unmarshal[T any](m *Machine, key, value []byte) (record T) {
	if err := decoding.Unmarshal(value, &record); err != nil {
		m.db.Fail(key, err)
	}
	return record
}

func loadTable[T any](m *Machine, table byte, use func(T)) {
	m.db.Scan([]byte{table}, 1, func(key, value []byte) bool {
		if record := unmarshal[T](m, key, value); m.db.Err() == nil {
			use(record)
		}
		return true
	})
}
