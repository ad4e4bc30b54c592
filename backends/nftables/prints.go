//go:build linux

package nftables

import (
	"hash/maphash"

	"github.com/mdlayher/netlink"
	"golang.org/x/sys/unix"
)

// The kernel lists a rule in other words than it was given, and each version in
// its own. So a chain is compared with a fingerprint of how it was listed just
// after it was written.

var printSeed = maphash.MakeSeed()

// fingerprint also counts the chain's rules.
func (t *table) fingerprint(name string) (sum uint64, rules int, err error) {
	var h maphash.Hash
	h.SetSeed(printSeed)
	if t.held.chains[name].hook != nil {
		var which attributes
		which.text(unix.NFTA_CHAIN_NAME, name)
		chains, err := t.conn.query(t.family, unix.NFT_MSG_GETCHAIN, 0, which)
		if len(chains) == 0 {
			return 0, 0, err
		}
		h.Write(chains[0][unix.NFTA_CHAIN_HOOK])
		h.Write(chains[0][unix.NFTA_CHAIN_POLICY])
	}
	var which attributes
	which.text(unix.NFTA_RULE_CHAIN, name)
	listed, err := t.conn.query(t.family, unix.NFT_MSG_GETRULE, netlink.Dump, which)
	for _, r := range listed {
		h.Write(r[unix.NFTA_RULE_EXPRESSIONS])
	}
	return h.Sum64(), len(listed), err
}

// notePrint leaves one that nothing matches if the chain has lost rules already.
func (t *table) notePrint(name string, atLeast int) error {
	sum, rules, err := t.fingerprint(name)
	if rules < atLeast {
		sum = 0
	}
	t.prints[name] = sum
	return err
}

func (t *table) notePrints(tx *transaction) error {
	for _, name := range tx.goneChains {
		delete(t.prints, name)
	}
	for _, c := range tx.chains {
		if err := t.notePrint(c.name, len(c.rules)); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) noteAllPrints() error {
	t.prints = map[string]uint64{}
	for name, c := range t.held.chains {
		if err := t.notePrint(name, len(c.rules)); err != nil {
			return err
		}
	}
	for k, endpoints := range t.held.arrived {
		if err := t.notePrint(t.held.ownChainName(k), len(endpoints)); err != nil {
			return err
		}
	}
	return nil
}

func (t *table) compareChains(names []string) (differences []string, _ error) {
	for _, name := range names {
		switch sum, rules, err := t.fingerprint(name); {
		case err != nil:
			return differences, err
		case sum != 0 && sum == t.prints[name]:
		case rules == 0 && (sum == 0 || len(t.held.chains[name].rules) > 0):
			differences = append(differences, "the chain "+name+" has been emptied or deleted")
		default:
			differences = append(differences, "the chain "+name+" has been altered")
		}
	}
	return differences, nil
}
