package exchange

import (
	"slices"
	"sync"

	"github.com/dlclark/regexp2/v2/syntax"
)

const (
	// nowhere is the end of a match that has failed.
	nowhere = -1
	// maxCountedDepth bounds the memory of a search whose steps are counted.
	maxCountedDepth = 1 << 20
	// maxPooledCells keeps a rare large search from holding on to its memory.
	maxPooledCells = 1 << 16
)

// What a cell of the table says of a state. From cellEnds on, it is the end of the state's first match.
const (
	cellUntried = iota
	cellFails
	cellEnds
)

// A state is a place in the program and in the name.
type state struct {
	at, position int32
	// empty counts the loops around it, from the innermost, whose present round has consumed nothing.
	empty int32
}

// A waypoint is a state on the path that is being tried.
type waypoint struct {
	// retry is the second way on from a choice, and has the instruction failure if there is none left.
	retry state
	// cell is the state's place in the table, or noRow.
	cell int32
	// reads and undo are the search's, from when the state was reached.
	reads, undo int32
}

type oldValue struct{ register, value int32 }

// A capture is text that a group has matched. A group's register holds the number of its last, from 1.
type capture struct{ start, end, earlier int32 }

// A search tries the ways through a program in order of preference, as any backtracking matcher does.
// But it notes in a table where each state has led, and so tries none twice: that makes it linear.
// Only a state from which a register was read cannot be noted, since it may fare otherwise next time.
type search struct {
	*program
	name []rune
	// spelt is the position from which the match itself may consume only by literal instructions.
	spelt int32

	table    []int32
	path     []waypoint
	values   []int32 // of the registers
	undo     []oldValue
	captures []capture
	reads    int32
	// stepsLeft falls below 0 only if the program is counted.
	stepsLeft int
}

var searches = sync.Pool{New: func() any { return new(search) }}

// search reports whether the program matches anywhere in the name. A match must begin before the last
// spelt characters, and consume those only by naming them.
func (p *program) search(name string, spelt, steps int) (bool, error) {
	s := searches.Get().(*search)
	defer s.recycle()
	s.program, s.stepsLeft, s.reads = p, steps, 0
	s.name, s.path, s.undo, s.captures = s.name[:0], s.path[:0], s.undo[:0], s.captures[:0]
	for _, c := range name {
		s.name = append(s.name, c)
	}
	s.spelt = int32(len(s.name) - spelt)
	s.table, s.values = zeros(s.table, p.states*(len(s.name)+1)), zeros(s.values, int(p.registers))
	for start := range s.spelt + 1 {
		end := s.first(p.start, start, false)
		if s.stepsLeft < 0 {
			return false, ErrUndecided
		}
		if end != nowhere {
			return true, nil
		}
	}
	return false, nil
}

func zeros(buffer []int32, length int) []int32 {
	buffer = slices.Grow(buffer[:0], length)[:length]
	clear(buffer)
	return buffer
}

func (s *search) recycle() {
	s.program = nil
	if cap(s.table)+cap(s.path)+cap(s.undo)+cap(s.captures) <= maxPooledCells {
		searches.Put(s)
	}
}

// first returns the end of the preferred match from an instruction on. If there is none, it leaves
// the registers as they were. looking means that the instruction is within a lookaround.
func (s *search) first(at, position int32, looking bool) int32 {
	base, undo := len(s.path), int32(len(s.undo))
	now := state{at: at, position: position}
	for s.stepsLeft >= 0 {
		switch now.at {
		case success:
			s.succeed(base, now.position)
			return now.position
		case failure:
			now = s.retreat(base)
			if now.at == failure {
				s.restore(undo)
				return nowhere
			}
		default:
			now = s.visit(now, looking)
		}
	}
	return nowhere
}

// visit returns the state that follows, or the one at which the table says that this one ends.
func (s *search) visit(now state, looking bool) state {
	in := &s.code[now.at]
	s.spend(1)
	f := waypoint{cell: noRow, reads: s.reads, undo: int32(len(s.undo))}
	if in.row != noRow {
		f.cell = (in.row+now.empty)*int32(len(s.name)+1) + now.position
		if known := s.table[f.cell]; known == cellFails {
			return state{at: failure}
		} else if known != cellUntried {
			return state{at: success, position: known - cellEnds}
		}
	}
	if in.op == opChoice {
		f.retry = state{in.other, now.position, now.empty}
	}
	s.path = append(s.path, f)

	end := s.execute(in, now, looking)
	after := state{in.next, end, now.empty}
	switch {
	case end == nowhere:
		after.at, after.position = in.other, now.position
		if in.op == opLeave {
			after.empty--
		}
	case in.op == opEnter:
		after.empty++
	case end != now.position:
		after.empty = 0
	}
	return after
}

func (s *search) spend(steps int) {
	if !s.counted {
		return
	}
	s.stepsLeft -= steps
	if len(s.path) > maxCountedDepth {
		s.stepsLeft = -1
	}
}

// succeed notes that the states on the path above base lead to end.
func (s *search) succeed(base int, end int32) {
	for _, f := range s.path[base:] {
		// To skip ahead next time would be to skip what the path has captured.
		if f.cell != noRow && s.registers == 0 {
			s.table[f.cell] = cellEnds + end
		}
	}
	s.path = s.path[:base]
}

// retreat goes back along the path to the last choice above base that has a way left.
func (s *search) retreat(base int) (retry state) {
	for len(s.path) > base {
		f := &s.path[len(s.path)-1]
		if f.retry.at != failure {
			retry, f.retry = f.retry, state{}
			s.restore(f.undo)
			return retry
		}
		if f.cell != noRow && f.reads == s.reads {
			s.table[f.cell] = cellFails
		}
		s.path = s.path[:len(s.path)-1]
	}
	return state{at: failure}
}

func (s *search) read(register int32) int32 {
	s.reads++
	return s.values[register]
}

func (s *search) write(register, value int32) {
	s.undo = append(s.undo, oldValue{register, s.values[register]})
	s.values[register] = value
}

func (s *search) restore(length int32) {
	for _, old := range slices.Backward(s.undo[length:]) {
		s.values[old.register] = old.value
	}
	s.undo = s.undo[:length]
}

// execute returns the position after an instruction, or nowhere if it does not succeed.
func (s *search) execute(in *instruction, now state, looking bool) int32 {
	position, ok := now.position, true
	switch in.op {
	case opChar, opNotChar, opSet, opGrapheme, opRepeat:
		end := s.consume(in, position)
		if end > max(position, s.spelt) && !looking && !in.literal {
			return nowhere
		}
		return end
	case opAtomic:
		return s.first(in.body, position, looking)
	case opLook:
		ok = s.first(in.body, position, true) != nowhere
	case opAnchor:
		ok = s.isAt(in.anchor, int(position))
	case opLeave:
		ok = now.empty == 0
	case opOpen:
		s.write(in.register, position)
	case opClose:
		a, b := s.values[in.register], s.values[in.register+1]
		s.captures = append(s.captures, capture{min(a, b), max(a, b), s.values[in.group]})
		s.write(in.group, int32(len(s.captures)))
	case opBalance:
		ok = s.balance(in)
	case opCaptured:
		ok = s.read(in.group) != 0
	case opZero:
		s.write(in.register, 0)
	case opCount:
		s.write(in.register, s.values[in.register]+1)
	case opBelow:
		ok = s.read(in.register) < in.limit
	default: // opChoice and opEnter change only the state
	}
	if !ok {
		return nowhere
	}
	return position
}

func (s *search) consume(in *instruction, position int32) int32 {
	switch in.op {
	case opRepeat:
		return s.repeat(in, position)
	case opGrapheme:
		s.spend(len(s.name))
		if in.backward {
			return int32(syntax.PreviousGraphemeClusterBoundary(s.name, int(position)))
		}
		return int32(syntax.NextGraphemeClusterBoundary(s.name, int(position)))
	default:
	}
	text, end := s.ahead(in, position, 1)
	if end == nowhere || in.op == opChar && text[0] != in.char || in.op == opNotChar && text[0] == in.char || in.op == opSet && !in.set.Contains(text[0]) {
		return nowhere
	}
	return end
}

// ahead returns the next characters in the instruction's direction, and the position beyond them.
func (s *search) ahead(in *instruction, position, count int32) (text []rune, end int32) {
	switch {
	case in.backward && position >= count:
		return s.name[position-count : position], position - count
	case !in.backward && int(position+count) <= len(s.name):
		return s.name[position : position+count], position + count
	}
	return nil, nowhere
}

func (s *search) repeat(in *instruction, position int32) int32 {
	number := s.read(in.group)
	if number == 0 {
		return nowhere
	}
	last := s.captures[number-1]
	text, end := s.ahead(in, position, last.end-last.start)
	for i, c := range text {
		s.spend(1)
		if captured := s.name[int(last.start)+i]; c != captured && (!in.ignoreCase || !syntax.IsCaseEquivalent(captured, c, syntax.RE2)) {
			return nowhere
		}
	}
	return end
}

// balance leaves in the registers the text between the group's last capture and the one that is
// being made, or what the two share.
func (s *search) balance(in *instruction) bool {
	number := s.read(in.group)
	if number == 0 {
		return false
	}
	last, a, b := s.captures[number-1], s.values[in.register], s.values[in.register+1]
	s.write(in.register, max(min(a, b), last.start))
	s.write(in.register+1, min(max(a, b), last.end))
	s.write(in.group, last.earlier)
	return true
}

func (s *search) isAt(anchor syntax.NodeType, position int) bool {
	atStart, atEnd := position == 0, position == len(s.name)
	switch anchor {
	case syntax.NtBeginning, syntax.NtStart:
		return atStart
	case syntax.NtBol:
		return atStart || s.name[position-1] == '\n'
	case syntax.NtEol:
		return atEnd || s.name[position] == '\n'
	case syntax.NtBoundary, syntax.NtNonboundary:
		wordBefore, wordAfter := !atStart && syntax.IsWordChar(s.name[position-1]), !atEnd && syntax.IsWordChar(s.name[position])
		return (wordBefore != wordAfter) == (anchor == syntax.NtBoundary)
	default: // \z, and $ and \Z, which here allow no last newline
		return atEnd
	}
}
