//go:build linux

package xtables

import "strings"

// script is input for iptables-restore. It starts a new transaction when the
// table changes or the limit is reached, but never within a chain.
type script struct {
	limit        int
	transactions []*transaction
}

type transaction struct {
	table string
	lines int
	steps []step
}

// step is a chain with its rules, or else one command.
type step struct {
	chain
	command string
}

func (s *script) add(table string, lines int, one step) {
	if last := len(s.transactions) - 1; last < 0 || s.transactions[last].table != table || lines > s.limit-s.transactions[last].lines {
		s.transactions = append(s.transactions, &transaction{table: table})
	}
	open := s.transactions[len(s.transactions)-1]
	open.lines, open.steps = open.lines+lines, append(open.steps, one)
}

// setChain replaces a chain's rules. Declaring a chain creates it, or flushes it if it exists.
func (s *script) setChain(table, name string, rules Rules) {
	s.add(table, 1+rules.Count(), step{chain: chain{name, rules}})
}

func (s *script) command(table, line string) { s.add(table, 1, step{command: line}) }

// text renders the script into a buffer of the exact size. At startup the script is as
// large as the rest of the heap, and a growing buffer would take several times that.
func (s *script) text() []byte {
	size := 0
	s.write(func(part string) { size += len(part) })
	text := make([]byte, 0, size)
	s.write(func(part string) { text = append(text, part...) })
	return text
}

func (s *script) write(emit func(string)) {
	for _, t := range s.transactions {
		emit("*" + t.table + "\n")
		for _, one := range t.steps {
			if one.name != "" {
				emit(":" + one.name + " - [0:0]\n")
			}
		}
		for _, one := range t.steps {
			prefix := "-A " + one.name
			for rule := range strings.Lines(string(one.rules)) {
				emit(prefix)
				emit(rule)
			}
			emit(one.command)
		}
		emit("COMMIT\n")
	}
}

func (s *script) lines() (n int) {
	for _, t := range s.transactions {
		n += t.lines
	}
	return n
}
