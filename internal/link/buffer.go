package link

import (
	"math/bits"
	"sync"
)

// Buffers come in sizes a quarter apart, so a steady sender makes no garbage and wastes little.
const (
	smallestBuffer = 512
	bufferSteps    = 4 // sizes for each power of two
)

var buffers [bits.UintSize * bufferSteps]sync.Pool // of *buffer

// A buffer holds the bytes of one Publish.
type buffer struct {
	bytes []byte
	home  *sync.Pool
}

// borrow returns an empty buffer with room for size bytes.
func borrow(size int) *buffer {
	last := max(size, smallestBuffer) - 1
	shift := bits.Len(uint(last)) - bits.Len(bufferSteps)
	leading := last >> shift // from bufferSteps to twice that, exclusive
	home := &buffers[shift*bufferSteps+leading-bufferSteps]
	if b, ok := home.Get().(*buffer); ok {
		return b
	}
	return &buffer{make([]byte, 0, (leading+1)<<shift), home}
}

// Fill gives p copies of the encoded properties and the body, since it may have to be sent again.
func (p *Publish) Fill(properties, body []byte) {
	p.buffer = borrow(len(properties) + len(body))
	both := append(append(p.buffer.bytes, properties...), body...)
	p.Properties, p.Body = both[:len(properties)], both[len(properties):]
}

// recycle is for when no writer can be reading p's bytes any more.
func (p *Publish) recycle() {
	if p.buffer != nil {
		p.buffer.home.Put(p.buffer)
	}
	p.Properties, p.Body, p.buffer = nil, nil, nil
}
