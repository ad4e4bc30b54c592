//go:build linux

package xtables

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// listedChain is a chain as the kernel has it.
type listedChain struct {
	text       []byte // its Rules; a visitor that keeps them must copy them
	missing    bool
	unreadable bool // its text has an empty line for each rule
}

func (l listedChain) rules() Rules { return Rules(l.text) }

// list calls visit for one or more of the named chains, and returns the names that are
// left. It holds one chain in memory at a time, and takes no lock.
func (t *Tools) list(ctx context.Context, table string, names []string, visit func(string, listedChain)) (left []string, _ error) {
	if t.Variant == config.IPTablesNFT {
		return t.listNFT(ctx, table, names, visit)
	}
	l := newListing(names, visit)
	if legacyTableExists(t.Family, table) {
		if _, err := stream(ctx, t.savePath, nil, l, nil, "--table", table); err != nil {
			return nil, err
		}
	}
	for _, name := range l.end() {
		visit(name, listedChain{missing: true})
	}
	return nil, nil
}

// iptables-nft starts its reading over whenever any program commits, so on a busy
// node it may never get through a whole table. It does get through a few chains.
const (
	chainsPerTransaction = 16
	chainsPerProcess     = 1024
)

func (t *Tools) listNFT(ctx context.Context, table string, names []string, visit func(string, listedChain)) (left []string, _ error) {
	some := names[:min(len(names), chainsPerProcess)]
	s := &script{limit: chainsPerTransaction}
	for _, name := range some {
		s.command(table, "-S "+name+"\n")
	}
	l := newListing(some, visit)
	stderr, err := stream(ctx, t.restorePath, s.text(), l, nil, "--noflush")
	unlisted := l.end()
	if len(unlisted) == 0 {
		return names[len(some):], err
	}
	// The program stops at a chain that is missing, or that holds rules which only nft can read.
	first := unlisted[0]
	chain, readErr := t.readUnlisted(table, first)
	if readErr != nil || !rulesRejected(err) || (!chain.missing && !strings.Contains(stderr, first)) {
		return nil, errors.Join(fmt.Errorf("cannot list the %s chain %s", table, first), err, readErr)
	}
	visit(first, chain)
	return slices.Concat(unlisted[1:], names[len(some):]), nil
}

// readUnlisted asks over netlink whether a chain that iptables failed to list exists, and how many rules it has.
func (t *Tools) readUnlisted(table, name string) (listedChain, error) {
	if exists, err := nftHasAnyChain(t.Family, table, []string{name}); !exists {
		return listedChain{missing: true}, err
	}
	conn, err := nfnetlink.Dial()
	if err != nil {
		return listedChain{}, err
	}
	defer conn.Close()
	rules, err := t.nftRules(conn, table, name)
	return listedChain{text: bytes.Repeat([]byte("\n"), len(rules)), unreadable: true}, err
}

// listing parses the output of iptables-save or "-S" as it arrives, and visits the named chains.
type listing struct {
	names    []string
	visit    func(string, listedChain)
	awaited  map[string]bool // true once it has been declared
	partLine []byte
	chain    string
	rules    []byte
}

func newListing(names []string, visit func(string, listedChain)) *listing {
	l := &listing{names: names, visit: visit, awaited: make(map[string]bool, len(names))}
	for _, name := range names {
		l.awaited[name] = false
	}
	return l
}

func (l *listing) Write(text []byte) (int, error) {
	for part := range bytes.Lines(text) {
		if l.partLine = append(l.partLine, part...); bytes.HasSuffix(part, []byte("\n")) {
			l.take(l.partLine)
			l.partLine = l.partLine[:0]
		}
	}
	return len(text), nil
}

func (l *listing) take(line []byte) {
	for _, verb := range []string{"-A ", ":", "-N ", "-P "} {
		rest, found := bytes.CutPrefix(line, []byte(verb))
		if !found {
			continue
		}
		name := rest[:bytes.IndexAny(rest, " \n")]
		switch _, awaited := l.awaited[string(name)]; {
		case !awaited:
		case verb != "-A ":
			l.awaited[string(name)] = true
		default:
			if l.chain != string(name) {
				l.endChain()
				l.chain = string(name)
			}
			l.rules = append(l.rules, rest[len(name):]...)
		}
		return
	}
}

func (l *listing) endChain() {
	if l.chain != "" {
		l.visit(l.chain, listedChain{text: l.rules})
		delete(l.awaited, l.chain)
	}
	l.chain, l.rules = "", l.rules[:0]
}

// end visits the remaining chains, and returns the names that were not listed, in order.
func (l *listing) end() (unlisted []string) {
	l.endChain()
	for _, name := range l.names {
		if declared, awaited := l.awaited[name]; declared {
			l.visit(name, listedChain{})
		} else if awaited {
			unlisted = append(unlisted, name)
		}
	}
	return unlisted
}
