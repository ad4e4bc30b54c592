//go:build linux

package nftables

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// features are the optional parts of the kernel.
type features struct {
	noCounters    bool // it has no counters at all
	noObjects     bool // it has no named counters
	writesHeaders bool // rules may change a packet's header, which newer kernels forbid in a user namespace
	noReports     bool // it cannot log packets to the process
	noHashes      bool
}

// Capabilities are those of the mode, less what this kernel lacks.
func (f features) Capabilities() plan.Capabilities {
	caps := Capabilities()
	caps.NoReports, caps.RandomAffinity = f.noReports, !f.writesHeaders
	caps.NoCounters = f.noCounters
	if f.noHashes {
		caps.Algorithms &^= model.AlgorithmsOf(model.SourceHash, model.ConnectionHash)
	}
	return caps
}

const headerWrites, reports, hashes, elementCounters = "header-writes", "reports", "nft_hash", "nft_counter"

// probe tests each kernel feature that the layout uses, in a transaction that is never committed. A
// version number would not reveal missing modules or a vendor's backports.
func probe(c *conn, rb ruleBuilder) (features, error) {
	endpoints, entries := list{}.set(endpointsMap), setID{kind: affinityMap}
	entry := []field{origSourceAddr, sourceAddr, protocol, destAddr}
	b := newBatch(rb.family, tableName+"-probe")
	b.addTable()
	b.addSet(rb, endpoints, minSetSize)
	b.addSet(rb, entries, minSetSize)
	b.addSet(rb, countsOf(0), minSetSize)
	b.addRejectedCounters()

	// Each chain is named for the module that it needs.
	family := strings.ToLower(rb.family.String())
	for _, feature := range []chain{
		{"nft_chain_nat", natOutput, nil},
		{"nft_ct", nil, []statement{rule(rb.stateIn(stateNew), rb.load(origDestAddr))}},
		{"nft_numgen", nil, []statement{rb.lookUp(endpoints, byAddress.packetKey(slot(smallestClass))...)}},
		{"nft_nat", nil, []statement{rule(rb.load(destAddr, destPort), rb.dnat())}},
		{"nft_masq", nil, []statement{rb.masquerade()}},
		{"nft_fib_" + family, nil, []statement{rb.isLocal(sourceAddr)}},
		{"nft_reject_" + family, nil, []statement{rb.reset(), rb.portUnreachable()}},
		{"dynamic-maps", nil, []statement{rb.updateElement(entries, time.Second, entry...), rb.deleteElement(entries, entry...)}},
		{reports, nil, []statement{rb.report(1, 1)}},
		{hashes, nil, []statement{rb.load(clientHash(model.ConnectionHash, 1, plan.HashGroups))}},
		{elementCounters, nil, []statement{rb.count(0)}},
		{rejectedName(model.TCP), nil, []statement{rb.countRejected(model.TCP)}},
		{headerWrites, nil, []statement{rule(rb.load(destAddr), rb.writeAddr(destAddr))}},
	} {
		b.addChain(feature)
		b.setRules(feature)
	}
	batchErrs, err := c.dryRun(b)
	if err != nil {
		return features{}, err
	}
	return interpretProbe(batchErrs, rb)
}

func interpretProbe(batchErrs []batchError, rb ruleBuilder) (f features, _ error) {
	f.writesHeaders = true
	var missing []string
	for _, r := range batchErrs {
		switch {
		case r.verb == "":
			return f, r
		case r.start == 0: // the table itself
			return f, fmt.Errorf("the kernel's nftables has no %s support: %w", rb.family, r)
		case strings.HasPrefix(r.object, rejectedPrefix):
			f.noObjects = true
		case r.object == elementCounters:
			f.noCounters = true
		case r.object == headerWrites:
			f.writesHeaders = false
		case r.object == hashes:
			f.noHashes = true
		case r.object == reports:
			f.noReports = true
		default:
			missing = append(missing, r.object)
		}
	}
	if len(missing) > 0 {
		return f, fmt.Errorf("the kernel's nftables lacks %s for %s (%w); load those modules, or use Linux 5.10 or later",
			strings.Join(slices.Compact(missing), ", "), rb.family, batchErrs[0].errno)
	}
	return f, nil
}
