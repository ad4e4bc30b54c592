package traffic

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/internal/conntrack"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// totals is the traffic of one port, or of several.
type totals struct {
	connections [backend.Results]uint64
	conntrack.Usage
}

func (t *totals) add(more totals) {
	for r, n := range more.connections {
		t.connections[r] += n
	}
	t.Open, t.Sent, t.Received = t.Open+more.Open, t.Sent+more.Sent, t.Received+more.Received
}

// portName holds the labels of a port's series.
type portName struct {
	service model.Name
	port    string // its name or, if it has none, its number
	family  model.Family
}

// owner is the port that a frontend leads to.
type owner struct {
	service *plan.Service
	port    *plan.Port
}

// name replaces invalid UTF-8, which a manifest may hold and a label may not.
func (o owner) name() portName {
	valid := func(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
	return portName{
		model.Name{Namespace: valid(o.service.Name.Namespace), Name: valid(o.service.Name.Name)},
		cmp.Or(valid(o.port.Name), strconv.Itoa(int(o.port.ClusterIP.Port()))), model.FamilyOf(o.port.ClusterIP.Addr()),
	}
}

// account is a port that has had traffic.
type account struct {
	all    totals
	series *totals // since it got series of its own; nil while it is beyond the limit
}

// update is a write of one family's rules.
type update struct {
	family   model.Family
	network  *plan.Network
	services []plan.ServiceChange
	isFirst  bool // of a run, so every Service that it lacks has gone
}

// ledger attributes the kernel's counts to Service ports.
type ledger struct {
	owners   map[plan.Key]owner
	networks map[model.Family]*plan.Network

	last map[model.Family]backend.Counts // as the kernel had them; absent before the first reading
	// unowned holds what was counted for no known frontend. A write takes effect before its update arrives.
	unowned backend.Counts
	unused  map[backend.Counter]bool // the counters that had no frontend at the last sweep

	accounts           map[portName]*account
	exported, maxPorts int                      // accounts with series of their own
	beyondLimit        map[model.Family]*totals // the sum of the others
}

func newLedger() *ledger {
	return &ledger{
		owners: map[plan.Key]owner{}, networks: map[model.Family]*plan.Network{}, last: map[model.Family]backend.Counts{},
		unowned: backend.Counts{}, accounts: map[portName]*account{}, beyondLimit: map[model.Family]*totals{},
	}
}

// limit sets how many ports may have series, and takes them from the least used if there are too many.
func (l *ledger) limit(maxPorts int) {
	l.maxPorts = maxPorts
	for _, a := range slices.SortedFunc(maps.Values(l.accounts), func(a, b *account) int {
		return cmp.Compare(a.all.connections[backend.Forwarded], b.all.connections[backend.Forwarded])
	}) {
		if l.exported > maxPorts && a.series != nil {
			a.series = nil
			l.exported--
		}
	}
}

// follow applies some updates. If a frontend leaves its port, it calls read first, so that the port gets
// what has been counted until now.
func (l *ledger) follow(updates []update, read func()) {
	mustRead := false
	for _, u := range updates {
		mustRead = mustRead || (u.isFirst && l.networks[u.family] != nil) || slices.ContainsFunc(u.services, losesFrontend)
	}
	if mustRead {
		for _, u := range updates { // a Service may come and go within these
			l.adopt(u.services, false)
		}
		read()
	}
	for _, u := range updates {
		l.apply(u)
	}
}

func losesFrontend(c plan.ServiceChange) bool {
	if c.Old == nil || c.New == nil {
		return c.Old != nil
	}
	return !slices.EqualFunc(c.Old.Ports, c.New.Ports, func(old, now plan.Port) bool {
		return old.Name == now.Name && slices.EqualFunc(old.Frontends, now.Frontends, func(a, b plan.Frontend) bool { return a.Key == b.Key })
	})
}

func (l *ledger) adopt(changes []plan.ServiceChange, replace bool) {
	for _, c := range changes {
		for port, f := range c.New.Frontends() {
			if replace || l.owners[f.Key].port == nil {
				l.owners[f.Key] = owner{c.New, port}
			}
		}
	}
}

func (l *ledger) apply(u update) {
	l.networks[u.family] = u.network
	var doubtful []portName
	if u.isFirst {
		maps.DeleteFunc(l.owners, func(key plan.Key, _ owner) bool { return key.Family == u.family })
		doubtful = slices.DeleteFunc(slices.Collect(maps.Keys(l.accounts)), func(name portName) bool { return name.family != u.family })
	}
	for _, c := range u.services {
		for port, f := range c.Old.Frontends() {
			delete(l.owners, f.Key)
			if name := (owner{c.Old, port}).name(); l.accounts[name] != nil {
				doubtful = append(doubtful, name)
			}
		}
	}
	l.adopt(u.services, true)
	l.closeAccounts(doubtful, u.services)
}

// closeAccounts closes some accounts, apart from those whose ports the changed Services still have.
func (l *ledger) closeAccounts(names []portName, changes []plan.ServiceChange) {
	if len(names) == 0 {
		return
	}
	remaining := map[portName]bool{}
	for _, c := range changes {
		for port := range c.New.Frontends() {
			remaining[owner{c.New, port}.name()] = true
		}
	}
	for _, name := range names {
		if a := l.accounts[name]; a != nil && !remaining[name] {
			if delete(l.accounts, name); a.series != nil {
				l.exported--
			}
		}
	}
}

// ownerOf finds the frontend of a destination. One with an address wins over a NodePort.
func (l *ledger) ownerOf(to backend.Destination, mayBeNodePort bool) (_ owner, exists bool) {
	key := plan.Key{Addr: to.Addr(), Port: to.Port(), Protocol: to.Protocol, Family: model.FamilyOf(to.Addr())}
	o, exists := l.owners[key]
	if !exists && mayBeNodePort {
		o, exists = l.owners[plan.Key{Port: key.Port, Protocol: key.Protocol, Family: key.Family}]
	}
	return o, exists
}

// credit adds traffic to a port's account, which it opens if need be.
func (l *ledger) credit(o owner, more totals) {
	name := o.name()
	a := l.accounts[name]
	if a == nil {
		a = &account{}
		l.accounts[name] = a
	}
	if a.series == nil && l.exported < l.maxPorts {
		a.series = &totals{}
		l.exported++
	}
	if a.series == nil && l.beyondLimit[name.family] == nil {
		l.beyondLimit[name.family] = &totals{}
	}
	a.all.add(more)
	cmp.Or(a.series, l.beyondLimit[name.family]).add(more)
}

// recordCounts takes a reading of a family's counters. The first only sets where they start, since an
// earlier process has reported what they hold.
func (l *ledger) recordCounts(family model.Family, now backend.Counts) {
	last, started := l.last[family]
	if l.last[family] = now; !started {
		return
	}
	for counter, n := range now {
		if n >= last[counter] { // otherwise someone has deleted it, and it has started anew
			n -= last[counter]
		}
		l.recordConnections(counter, n)
	}
}

func (l *ledger) recordConnections(counter backend.Counter, n uint64) {
	if n += l.unowned[counter]; n == 0 {
		return
	}
	o, exists := l.ownerOf(counter.Destination, true)
	if !exists {
		l.unowned[counter] = n
		return
	}
	delete(l.unowned, counter)
	var more totals
	more.connections[counter.Result] = n
	l.credit(o, more)
}

// recordUsage takes the connections that are open now, and the bytes since the last call.
func (l *ledger) recordUsage(all conntrack.Usages) {
	for _, a := range l.accounts {
		if a.all.Open = 0; a.series != nil {
			a.series.Open = 0
		}
	}
	for _, sum := range l.beyondLimit {
		sum.Open = 0
	}
	for to, usage := range all {
		if o, exists := l.ownerOf(to, l.servesNodePorts(to)); exists {
			l.credit(o, totals{Usage: usage})
		}
	}
}

// servesNodePorts tells a flow to a NodePort from one to the same port elsewhere, which another program has translated.
func (l *ledger) servesNodePorts(to backend.Destination) bool {
	family := model.FamilyOf(to.Addr())
	_, counted := l.last[family][backend.Counter{Destination: to, Result: backend.Forwarded}]
	return counted || (l.networks[family] != nil && slices.Contains(l.networks[family].NodePorts.Addrs, to.Addr()))
}

// sweep returns the counters of each family that have had no frontend since the last sweep.
func (l *ledger) sweep() map[model.Family][]backend.Counter {
	stale, unused := map[model.Family][]backend.Counter{}, map[backend.Counter]bool{}
	for family := range l.networks {
		for counter := range l.last[family] {
			if _, exists := l.ownerOf(counter.Destination, true); exists {
				continue
			}
			if unused[counter] = true; l.unused[counter] {
				stale[family] = append(stale[family], counter)
			}
		}
	}
	maps.DeleteFunc(l.unowned, func(c backend.Counter, _ uint64) bool {
		_, exists := l.last[model.FamilyOf(c.Addr())][c]
		return !exists || (unused[c] && l.unused[c])
	})
	l.unused = unused
	return stale
}

// forget notes that the kernel no longer has some counters.
func (l *ledger) forget(family model.Family, deleted []backend.Counter) {
	for _, counter := range deleted {
		delete(l.last[family], counter)
	}
}
