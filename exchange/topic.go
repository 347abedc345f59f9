package exchange

import "strings"

// topicIndex is a trie of the words of binding keys. Matching advances all the
// live positions together, one word at a time, so that no pattern backtracks.
type topicIndex struct {
	root topicNode
	// step numbers the sets of live positions, so that none holds a node twice.
	step       uint64
	live, next []*topicNode
}

type topicNode struct {
	bucket
	word     string
	parent   *topicNode
	children map[string]*topicNode
	// one and many repeat the children "*" and "#", to spare two look-ups a word.
	one, many *topicNode
	step      uint64
}

func (n *topicNode) setWildcards() { n.one, n.many = n.children["*"], n.children["#"] }

// words splits a key at its dots. As in RabbitMQ, the empty key has no word.
func words(key string) []string {
	if key == "" {
		return nil
	}
	return strings.Split(key, ".")
}

func (t *topicIndex) add(e *edge) {
	n := &t.root
	for _, word := range words(e.Key) {
		if n.children == nil {
			n.children = map[string]*topicNode{}
		}
		if n.children[word] == nil {
			n.children[word] = &topicNode{word: word, parent: n}
			n.setWildcards()
		}
		n = n.children[word]
	}
	n.edges.add(e, inIndex)
}

func (t *topicIndex) remove(e *edge) {
	n := &t.root
	for _, word := range words(e.Key) {
		n = n.children[word]
	}
	n.edges.remove(e, inIndex)
	for ; n.parent != nil && len(n.edges) == 0 && len(n.children) == 0; n = n.parent {
		delete(n.parent.children, n.word)
		n.parent.setWildcards()
	}
}

func (t *topicIndex) match(q *query, found []*edge) []*edge {
	for _, key := range q.Keys {
		if !q.spend(1) {
			break
		}
		t.step++
		t.live = t.enter(t.live[:0], &t.root)
		for more := key != ""; more && len(t.live) > 0; {
			var word string
			word, key, more = strings.Cut(key, ".")
			t.advance(q, word)
		}
		q.spend(len(t.live))
		for _, n := range t.live {
			found = n.take(q.epoch, found)
		}
	}
	return found
}

// advance leaves no live position if the query is exhausted.
func (t *topicIndex) advance(q *query, word string) {
	t.step++
	next := t.next[:0]
	for _, n := range t.live {
		if !q.spend(lookupSteps(word)) {
			next = next[:0]
			break
		}
		before := len(next)
		next = t.enter(next, n.children[word])
		next = t.enter(next, n.one)
		if n.word == "#" {
			next = t.enter(next, n)
		}
		q.spend((len(next) - before) / 4) // a long run of "#" is entered all at once
	}
	t.live, t.next = next, t.live
}

// enter adds n to a set, with each "#" that follows it and so may match no word.
func (t *topicIndex) enter(set []*topicNode, n *topicNode) []*topicNode {
	for ; n != nil && n.step != t.step; n = n.many {
		n.step = t.step
		set = append(set, n)
	}
	return set
}
