package link

import "testing"

func TestABufferFitsAndWastesAtMostAQuarter(t *testing.T) {
	for size := 0; size < 1<<20; size += 1 + size/100 {
		p := Publish{buffer: borrow(size)}
		if room := cap(p.buffer.bytes); room < size || room > max(size+size/4, smallestBuffer) {
			t.Fatalf("%d bytes got room for %d", size, room)
		}
		p.recycle()
	}
}
