package routing

import (
	"bytes"
	"strings"
)

// trie holds a topic exchange's binding keys, word by word.
type trie struct {
	words    map[string]*trie
	bindings []*Binding
	// isHash marks the node of a "#", which takes any number of words.
	isHash bool
}

func (t *trie) add(b *Binding) {
	node := t
	// An empty key has no words, while "." has two empty ones.
	if b.Key != "" {
		for word := range strings.SplitSeq(b.Key, ".") {
			if node.words == nil {
				node.words = map[string]*trie{}
			}
			if node.words[word] == nil {
				node.words[word] = &trie{isHash: word == "#"}
			}
			node = node.words[word]
		}
	}
	node.bindings = append(node.bindings, b)
}

// matcher advances every candidate pattern together, one word at a time. It
// never backtracks, so a key like "#.#.#.#.x" costs no more than its length.
type matcher struct {
	current, next []*trie
	inNext        map[*trie]bool
	found         [][]*Binding
}

// match returns the bindings that the key matches, valid until the next call.
func (m *matcher) match(root *trie, key []byte) [][]*Binding {
	m.enter(root)
	m.advance()
	for more := len(key) > 0; more; {
		var word []byte
		word, key, more = bytes.Cut(key, []byte("."))
		for _, node := range m.current {
			m.enter(node.words[string(word)])
			m.enter(node.words["*"])
			if node.isHash {
				m.enter(node)
			}
		}
		m.advance()
	}
	m.found = m.found[:0]
	for _, node := range m.current {
		m.found = append(m.found, node.bindings)
	}
	return m.found
}

// only returns bindings in the shape that match does.
func (m *matcher) only(bindings []*Binding) [][]*Binding {
	m.found = append(m.found[:0], bindings)
	return m.found
}

// enter makes node a candidate, and also the "#" nodes that follow it, since "#" may match no word.
func (m *matcher) enter(node *trie) {
	for ; node != nil && !m.inNext[node]; node = node.words["#"] {
		m.inNext[node] = true
		m.next = append(m.next, node)
	}
}

func (m *matcher) advance() {
	m.current, m.next = m.next, m.current[:0]
	clear(m.inNext)
}
