package exchange

import (
	"fmt"
	"math"
	"slices"

	"github.com/dlclark/regexp2/v2/syntax"
)

// A program is a pattern that the standard library cannot compile, as a graph of instructions. Only
// the parser is regexp2's: its matcher can be stopped by nothing but a clock.
type program struct {
	code  []instruction
	start int32
	// states counts the rows of the table in which a search notes what it has tried.
	states int
	// registers hold what groups have captured, and the rounds of loops that are not written out.
	registers int32
	// counted means that the table cannot keep a search linear, so that its steps must be counted.
	counted bool
}

type opcode uint8

// An instruction goes on to next if it succeeds, and otherwise to other.
const (
	opFail     opcode = iota
	opAccept          // ends the pattern, or the body of an opLook or opAtomic
	opChar            // consumes char
	opNotChar         // consumes anything else
	opSet             // consumes a member of set
	opGrapheme        // consumes \X
	opAnchor          // tests the position
	opChoice          // tries next, and if that leads nowhere, other
	opLook            // tests whether body matches here
	opAtomic          // consumes the first match of body, and gives none of it back
	opEnter           // begins a round of a loop
	opLeave           // ends it, and succeeds if it has consumed something
	opOpen            // notes the position in register
	opClose           // adds the text between register and the one after it to group
	opBalance         // takes the last capture off group, and narrows those two registers by it
	opCaptured        // tests whether group has a capture
	opRepeat          // consumes the last capture of group
	opZero            // sets register to 0
	opCount           // adds 1 to register
	opBelow           // tests whether register is below limit
)

// The first two instructions of every program.
const (
	failure int32 = iota
	success
)

// noRow is the row of an instruction for which the table has no room.
const noRow = -1

type instruction struct {
	op opcode
	// backward is set within a lookbehind, and literal if the instruction names one character.
	backward, literal, ignoreCase bool

	next, other, body int32
	// row is the first of the instruction's rows. It has one more for each loop that it is in.
	row int32

	char                   rune
	set                    *syntax.CharSet
	anchor                 syntax.NodeType
	register, group, limit int32
}

func compile(source string) (*program, error) {
	// The RE2 option gives classes and named groups the meaning that the standard library does.
	tree, err := syntax.Parse(source, syntax.ParseOptions{RegexOptions: syntax.RE2})
	if err != nil {
		return nil, err
	}
	c := newCompiler(tree.Root, true)
	if c.states > maxStates {
		c = newCompiler(tree.Root, false)
	}
	c.counted = c.counted || c.registers > 0
	return &c.program, c.err
}

// A compiler works from the end of a pattern to its start: each method is given the instruction that
// follows its part, and returns the part's first.
type compiler struct {
	program
	// writeOut has x{3} compiled as xxx. The compiler then gives up once it is past maxStates.
	writeOut bool
	// captures is false if nothing reads what groups capture.
	captures bool
	groups   map[int]int32 // the register of each
	loops    int           // around the part that is being compiled
	err      error
}

func newCompiler(root *syntax.RegexNode, writeOut bool) *compiler {
	c := &compiler{writeOut: writeOut, captures: readsCaptures(root), groups: map[int]int32{}}
	c.code = []instruction{failure: {op: opFail, row: noRow}, success: {op: opAccept, row: noRow}}
	c.start = c.node(root, success)
	return c
}

func readsCaptures(n *syntax.RegexNode) bool {
	return n.T == syntax.NtRef || n.T == syntax.NtBackRefCond || isBalancing(n) || slices.ContainsFunc(n.Children, readsCaptures)
}

// isBalancing knows (?<a-b>…), which takes a capture off the group b.
func isBalancing(n *syntax.RegexNode) bool { return n.T == syntax.NtCapture && n.N != -1 }

func (c *compiler) gaveUp() bool { return c.writeOut && c.states > maxStates }

func (c *compiler) add(in instruction) int32 {
	in.row = noRow
	if c.states > maxStates {
		c.counted = true
	} else {
		in.row = int32(c.states)
		c.states += c.loops + 1
	}
	c.code = append(c.code, in)
	return int32(len(c.code) - 1)
}

func (c *compiler) newRegisters(count int32) int32 {
	c.registers += count
	return c.registers - count
}

func (c *compiler) group(number int) int32 {
	if _, ok := c.groups[number]; !ok {
		c.groups[number] = c.newRegisters(1)
	}
	return c.groups[number]
}

func isBackward(n *syntax.RegexNode) bool { return n.Options&syntax.RightToLeft != 0 }

func (c *compiler) node(n *syntax.RegexNode, next int32) int32 {
	if c.gaveUp() {
		return failure
	}
	switch n.T {
	case syntax.NtNothing:
		return failure
	case syntax.NtEmpty, syntax.NtUpdateBumpalong:
		return next
	case syntax.NtOne, syntax.NtNotone, syntax.NtSet:
		return c.char(n, next)
	case syntax.NtMulti:
		return c.text(n, next)
	case syntax.NtGrapheme:
		return c.add(instruction{op: opGrapheme, backward: isBackward(n), next: next})
	case syntax.NtBol, syntax.NtEol, syntax.NtBoundary, syntax.NtNonboundary, syntax.NtBeginning, syntax.NtStart, syntax.NtEndZ, syntax.NtEnd:
		return c.add(instruction{op: opAnchor, anchor: n.T, next: next})
	case syntax.NtConcatenate, syntax.NtGroup:
		// The parser has already reversed the children within a lookbehind.
		for _, child := range slices.Backward(n.Children) {
			next = c.node(child, next)
		}
		return next
	case syntax.NtAlternate:
		return c.alternatives(n.Children, next)
	case syntax.NtOneloop, syntax.NtNotoneloop, syntax.NtSetloop, syntax.NtOnelazy, syntax.NtNotonelazy, syntax.NtSetlazy, syntax.NtLoop, syntax.NtLazyloop:
		return c.loop(n, next)
	case syntax.NtOneloopatomic, syntax.NtNotoneloopatomic, syntax.NtSetloopatomic:
		return c.add(instruction{op: opAtomic, body: c.body(n, c.loop), next: next})
	case syntax.NtAtomic:
		return c.add(instruction{op: opAtomic, body: c.body(n.Children[0], c.node), next: next})
	case syntax.NtPosLook:
		return c.look(n.Children[0], next, failure)
	case syntax.NtNegLook:
		return c.look(n.Children[0], failure, next)
	case syntax.NtExprCond:
		yes, no := c.branches(n.Children[1:], next)
		return c.look(n.Children[0], yes, no)
	case syntax.NtBackRefCond:
		yes, no := c.branches(n.Children, next)
		return c.add(instruction{op: opCaptured, group: c.group(n.M), next: yes, other: no})
	case syntax.NtCapture:
		return c.capture(n, next)
	case syntax.NtRef:
		return c.add(instruction{op: opRepeat, group: c.group(n.M), backward: isBackward(n), ignoreCase: n.Options&syntax.IgnoreCase != 0, next: next})
	default:
		c.err = fmt.Errorf("it has a construct of kind %d, which is not supported", n.T)
		return failure
	}
}

// char compiles a single character, or one round of a loop over one.
func (c *compiler) char(n *syntax.RegexNode, next int32) int32 {
	in := instruction{op: opNotChar, char: n.Ch, backward: isBackward(n), next: next}
	switch {
	case n.IsOneFamily():
		in.op, in.literal = opChar, true
	case n.IsSetFamily():
		in.op, in.set, in.literal = opSet, n.Set, n.T == syntax.NtSet && isOneLetter(n.Set)
	}
	return c.add(in)
}

func (c *compiler) text(n *syntax.RegexNode, next int32) int32 {
	chars := slices.Backward(n.Str)
	if isBackward(n) {
		chars = slices.All(n.Str)
	}
	for _, char := range chars {
		next = c.add(instruction{op: opChar, char: char, literal: true, backward: isBackward(n), next: next})
	}
	return next
}

func (c *compiler) alternatives(children []*syntax.RegexNode, next int32) int32 {
	first := failure
	for _, child := range slices.Backward(children) {
		first = c.add(instruction{op: opChoice, next: c.node(child, next), other: first})
	}
	return first
}

// branches compiles the arms of a conditional, of which the second may be left out.
func (c *compiler) branches(arms []*syntax.RegexNode, next int32) (yes, no int32) {
	if len(arms) == 1 {
		return c.node(arms[0], next), next
	}
	return c.node(arms[0], next), c.node(arms[1], next)
}

// body compiles a part that is matched on its own, and so is in none of the loops around it.
func (c *compiler) body(n *syntax.RegexNode, with func(*syntax.RegexNode, int32) int32) int32 {
	around := c.loops
	c.loops = 0
	first := with(n, success)
	c.loops = around
	return first
}

func (c *compiler) look(n *syntax.RegexNode, yes, no int32) int32 {
	return c.add(instruction{op: opLook, body: c.body(n, c.node), next: yes, other: no})
}

func (c *compiler) capture(n *syntax.RegexNode, next int32) int32 {
	if !c.captures {
		return c.node(n.Children[0], next)
	}
	// The first is where the group began, and the second where its capture ends.
	bounds := c.newRegisters(2)
	if n.M != -1 {
		next = c.add(instruction{op: opClose, register: bounds, group: c.group(n.M), next: next})
	}
	if isBalancing(n) {
		next = c.add(instruction{op: opBalance, register: bounds, group: c.group(n.N), next: next})
	}
	next = c.add(instruction{op: opOpen, register: bounds + 1, next: next})
	return c.add(instruction{op: opOpen, register: bounds, next: c.node(n.Children[0], next)})
}

// loop compiles from n.M to n.N rounds.
func (c *compiler) loop(n *syntax.RegexNode, next int32) int32 {
	endless := n.N == math.MaxInt32
	if !c.writeOut && (n.M > 1 || n.N > 1 && !endless) {
		return c.countedLoop(n, next)
	}
	first, required := next, n.M
	if endless {
		again := c.choice(n, failure, next)
		round := c.round(n, again, next)
		c.complete(n, again, round)
		first = again
		if required > 0 {
			first, required = round, required-1
		}
	}
	for i := n.M; !endless && i < n.N && !c.gaveUp(); i++ {
		first = c.choice(n, c.round(n, first, next), next)
	}
	for i := 0; i < required && !c.gaveUp(); i++ {
		if i == 0 && !endless {
			first = c.round(n, first, next)
		} else {
			first = c.round(n, first, first)
		}
		c.states++ // so that even a round with no instruction brings the limit nearer
	}
	return first
}

func (c *compiler) countedLoop(n *syntax.RegexNode, next int32) int32 {
	rounds := c.newRegisters(1)
	below := func(limit int, yes, no int32) int32 {
		return c.add(instruction{op: opBelow, register: rounds, limit: int32(limit), next: yes, other: no})
	}
	round := c.add(instruction{op: opCount, register: rounds})
	again := below(n.M, round, below(n.N, c.choice(n, round, next), next))
	body := c.round(n, again, below(n.M, round, next))
	c.code[round].next = body
	return c.add(instruction{op: opZero, register: rounds, next: again})
}

// round compiles one round of a loop, which goes on to ifEmpty if it has consumed nothing. That is
// what ends a loop such as (a*)*.
func (c *compiler) round(n *syntax.RegexNode, next, ifEmpty int32) int32 {
	if len(n.Children) == 0 {
		return c.char(n, next)
	}
	if next == ifEmpty {
		return c.node(n.Children[0], next)
	}
	c.loops++
	first := c.node(n.Children[0], c.add(instruction{op: opLeave, next: next, other: ifEmpty}))
	c.loops--
	return c.add(instruction{op: opEnter, next: first})
}

func isLazy(n *syntax.RegexNode) bool {
	return n.T == syntax.NtLazyloop || n.T == syntax.NtOnelazy || n.T == syntax.NtNotonelazy || n.T == syntax.NtSetlazy
}

// choice is between another round of a loop and its exit.
func (c *compiler) choice(n *syntax.RegexNode, round, exit int32) int32 {
	choice := c.add(instruction{op: opChoice, next: exit, other: exit})
	c.complete(n, choice, round)
	return choice
}

// complete gives a loop's choice its round, which may lead back to that choice.
func (c *compiler) complete(n *syntax.RegexNode, choice, round int32) {
	if isLazy(n) {
		c.code[choice].other = round
	} else {
		c.code[choice].next = round
	}
}
