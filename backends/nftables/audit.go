//go:build linux

package nftables

import (
	"context"
	"maps"
	"slices"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Diff reads the rules back. Except for OneService, it reads only what the kernel's notifications have
// named, and everything only if some of those were lost.
func (t *table) Diff(_ context.Context, scope backend.Scope) (differences []string, err error) {
	switch scope.Extent {
	case backend.OneService:
		return t.diffService(scope.Lock, scope.Service)
	case backend.Hooks:
		differences, err = t.diffHooks()
	case backend.Touched:
		differences, err = t.diffTouched(scope.Lock)
	case backend.Everything:
		differences, err = t.diffAll(scope.Lock)
	}
	if len(differences) > 0 {
		syncFailures.WithLabelValues(t.family.String()).Inc()
	}
	return differences, err
}

// diffHooks compares the table and its base chains. After a failed write only the table is known.
func (t *table) diffHooks() ([]string, error) {
	touched := t.touched()
	if touched == nil {
		return nil, nil
	}
	if differences, err := t.compareTable(); len(differences) > 0 || err != nil || t.programmed == nil {
		return differences, err
	}
	return t.compareChains(slices.DeleteFunc(t.layoutChains(), func(name string) bool {
		return t.programmed.chains[name].hook == nil || (!touched.allChains && !touched.chains.Has(name))
	}))
}

// diffTouched compares what other programs have touched, and forgets it if all matches.
func (t *table) diffTouched(lock backend.Lock) (differences []string, err error) {
	err = lock(func(p *plan.Plan) error {
		touched := t.touched()
		if touched == nil {
			return nil
		}
		r, err := t.planRepair(p, touched)
		if differences = r.differences; len(differences) == 0 && err == nil {
			t.pending = touches{}
		}
		return err
	})
	return differences, err
}

func (t *table) diffAll(lock backend.Lock) ([]string, error) {
	misses := t.missCount()
	if differences, err := t.diffTouched(lock); len(differences) > 0 || err != nil {
		return differences, err
	}
	var heardAll bool
	if err := lock(func(*plan.Plan) error { heardAll = misses == t.auditedAt; return nil }); err != nil || heardAll {
		return nil, err
	}
	return backend.First(
		backend.Each(lock, func(*plan.Plan) map[string]uint64 { return t.chainHashes },
			func(name string, _ uint64) ([]string, error) { return t.compareChains([]string{name}) }),
		backend.Locked(lock, t.compareNodeAddrs),
		backend.Each(lock, func(p *plan.Plan) map[model.Name]*plan.Service { return p.Services },
			func(_ model.Name, s *plan.Service) ([]string, error) { return t.compareElements(s) }),
		func() ([]string, error) { return t.findForeignElements(lock) },
		backend.Locked(lock, func() ([]string, error) {
			t.auditedAt = misses
			return nil, nil
		}))
}

// diffService compares the Service's own elements and all chains that it may use. Whatever another program
// has added to the table counts too, since it may take any packet.
func (t *table) diffService(lock backend.Lock, s *plan.Service) ([]string, error) {
	if differences, err := t.compareTable(); len(differences) > 0 || err != nil {
		return differences, err
	}
	return backend.All(
		func() ([]string, error) { return t.compareChains(append(t.layoutChains(), t.frontendChainsOf(s)...)) },
		t.compareNodeAddrs,
		func() ([]string, error) { return t.compareElements(s) },
		func() ([]string, error) { return t.findAdditions(lock) })
}

// findAdditions describes the chains, sets and elements that other programs are known to have added.
func (t *table) findAdditions(lock backend.Lock) (additions []string, err error) {
	err = lock(func(p *plan.Plan) error {
		touched := t.touched()
		if touched == nil {
			return nil
		}
		r, err := t.planRepair(p, touched)
		additions = r.additions
		return err
	})
	return additions, err
}

func (t *table) compareTable() ([]string, error) {
	switch handle, err := t.conn.tableHandle(t.family); {
	case err != nil:
		return nil, err
	case handle == 0:
		return []string{"the table " + tableName + " has been deleted or suspended"}, nil
	case handle != t.handle:
		return []string{"the table " + tableName + " has been replaced"}, nil
	}
	return nil, nil
}

func (t *table) layoutChains() []string { return slices.Sorted(maps.Keys(t.programmed.chains)) }

func (t *table) frontendChainsOf(s *plan.Service) (names []string) {
	for _, f := range s.Frontends() {
		for _, verdict := range listVerdicts {
			if k := (listKey{f.Key, verdict}); len(t.programmed.endpointsByAge[k]) > 0 {
				names = append(names, t.programmed.frontendChainName(k))
			}
			if name := t.programmed.chainNameFor("-turns", listKey{f.Key, verdict}); t.programmed.turnChains[name].turns > 0 {
				names = append(names, name)
			}
		}
	}
	return names
}
