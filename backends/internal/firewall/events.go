//go:build linux

package firewall

import (
	"errors"

	"golang.org/x/sys/unix"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/kubeproxy/kube-proxy/backends/internal/nftmonitor"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// maxNewChains bounds what is remembered between two polls.
const maxNewChains = 1024

// events is what the kernel has announced of nftables since the last poll. The monitor's lock guards it.
type events struct {
	protocol  byte
	changed   bool              // some table, chain or rule has
	newChains sets.Set[chainID] // the native base chains that have been added
	missed    bool              // so there may be more of those
}

func (ev *events) Changed(e nftmonitor.Event) bool {
	isAboutTable := e.Kind == unix.NFT_MSG_NEWTABLE || e.Kind == unix.NFT_MSG_DELTABLE
	if (e.Protocol != ev.protocol && e.Protocol != unix.NFPROTO_INET) || (!isAboutTable && e.Chain() == "") {
		return false
	}
	if e.Kind == unix.NFT_MSG_NEWCHAIN && isNative(e.Body, e.Protocol) {
		if ev.missed = ev.missed || len(ev.newChains) >= maxNewChains; !ev.missed {
			ev.newChains.Insert(chainIDOf(e.Protocol, e.Body))
		}
	}
	ev.changed = true
	return true
}

func (ev *events) Missed() { ev.changed, ev.missed = true, true }

// chainID names a chain of nftables.
type chainID struct {
	protocol    byte
	table, name string
}

func chainIDOf(protocol byte, description []byte) chainID {
	return chainID{protocol, nfnetlink.String(description, unix.NFTA_CHAIN_TABLE), nfnetlink.String(description, unix.NFTA_CHAIN_NAME)}
}

// readNFTables reads the base chains in nftables again, if any chain or rule has changed. It lists all
// chains only at first and after a miss, since that takes as long as iptables-nft has chains.
func (w *Watcher) readNFTables() (err error) {
	var ev events
	w.subscription.Do(func() { ev, w.events = w.events, events{protocol: w.events.protocol, newChains: sets.New[chainID]()} })
	if !ev.changed {
		return nil
	}
	defer func() {
		if errors.Is(err, unix.EINVAL) || errors.Is(err, unix.EOPNOTSUPP) { // the kernel has no nftables
			err = nil
		} else if err != nil {
			w.subscription.Do(w.events.Missed)
		}
	}()
	if !ev.missed {
		w.nativeIDs = w.nativeIDs.Union(ev.newChains)
	} else if w.nativeIDs, err = nativeChainIDs(w.conn, w.Family); err != nil {
		return err
	}
	if w.nft, err = iptablesNFTChains(w.conn, w.Family); err != nil {
		return err
	}
	w.native, err = nativeChains(w.conn, w.nativeIDs)
	return err
}
