package kv

import (
	"encoding/binary"
	"errors"
	"hash/crc32"
)

const checksumSize = 4

var (
	castagnoli  = crc32.MakeTable(crc32.Castagnoli)
	errChecksum = errors.New("wrong checksum")
	errTally    = errors.New("records are missing, or are not those that were written")
)

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.Checksum(key, castagnoli), castagnoli, value)
}

// seal appends the checksum to value.
func seal(key, value []byte) []byte {
	return binary.BigEndian.AppendUint32(value, checksum(key, value))
}

// unseal returns the value without its checksum.
func unseal(key, sealed []byte) ([]byte, error) {
	n := len(sealed) - checksumSize
	if n < 0 || binary.BigEndian.Uint32(sealed[n:]) != checksum(key, sealed[:n]) {
		return nil, errChecksum
	}
	return sealed[:n:n], nil
}

// weight is a record's part in the tally, which is the sum of the weights. It counts the record, and
// adds its checksum.
func weight(sealed []byte) uint64 {
	if len(sealed) < checksumSize {
		return 0
	}
	return weightOfSum(binary.BigEndian.Uint32(sealed[len(sealed)-checksumSize:]))
}

func weightOfSum(checksum uint32) uint64 { return 1<<32 + uint64(checksum) }
