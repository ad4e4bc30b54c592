//go:build linux

package nftables

import (
	"hash/maphash"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"

	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// The kernel lists a rule in a different encoding than it was given, which varies by version. So the audit
// compares a chain with a hash of its listing from just after it was written.

var chainHashSeed = maphash.MakeSeed()

// hashChain hashes the kernel's listing of a chain, and counts its rules.
func (t *table) hashChain(name string) (sum uint64, rules int, err error) {
	var h maphash.Hash
	h.SetSeed(chainHashSeed)
	if t.programmed.chains[name].hook != nil {
		chains, err := t.conn.query(t.family, unix.NFT_MSG_GETCHAIN, 0, nfnetlink.Text(unix.NFTA_CHAIN_NAME, name))
		if len(chains) == 0 {
			return 0, 0, err
		}
		h.Write(nfnetlink.Find(chains[0], unix.NFTA_CHAIN_HOOK))
		h.Write(nfnetlink.Find(chains[0], unix.NFTA_CHAIN_POLICY))
	}
	listed, err := t.conn.query(t.family, unix.NFT_MSG_GETRULE, netlink.Dump, nfnetlink.Text(unix.NFTA_RULE_CHAIN, name))
	for _, r := range listed {
		h.Write(nfnetlink.Find(r, unix.NFTA_RULE_EXPRESSIONS))
	}
	return h.Sum64(), len(listed), err
}

// recordChainHash stores a chain's hash. If the chain has already lost or gained rules, it stores zero, which
// never matches.
func (t *table) recordChainHash(name string, atLeast int) error {
	sum, rules, err := t.hashChain(name)
	if _, inLayout := t.programmed.chains[name]; rules < atLeast || (inLayout && rules > atLeast) {
		sum = 0
	}
	t.chainHashes[name] = sum
	return err
}

func (t *table) recordChainHashes(tx *transaction) error {
	for _, name := range tx.goneChains {
		delete(t.chainHashes, name)
	}
	for _, c := range tx.chains {
		if err := t.recordChainHash(c.name, len(c.rules)); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) recordAllChainHashes() error {
	t.chainHashes = map[string]uint64{}
	for name, c := range t.programmed.chains {
		if err := t.recordChainHash(name, len(c.rules)); err != nil {
			return err
		}
	}
	for name := range t.programmed.turnChains {
		if err := t.recordChainHash(name, 1); err != nil {
			return err
		}
	}
	for k, endpoints := range t.programmed.endpointsByAge {
		if err := t.recordChainHash(t.programmed.frontendChainName(k), len(endpoints)); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) compareChains(names []string) (differences []string, _ error) {
	for _, name := range names {
		switch sum, rules, err := t.hashChain(name); {
		case err != nil:
			return differences, err
		case sum != 0 && sum == t.chainHashes[name]:
		case rules == 0 && (sum == 0 || len(t.programmed.chains[name].rules) > 0):
			differences = append(differences, "the chain "+name+" has been emptied or deleted")
		default:
			differences = append(differences, "the chain "+name+" has been altered")
		}
	}
	return differences, nil
}
