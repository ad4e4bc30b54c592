package backend

import (
	"iter"
	"maps"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Scope says how much Diff compares.
type Scope struct {
	Extent  Extent
	Service *plan.Service // for OneService
	Lock    Lock
}

// Extent is a part of the rules.
type Extent uint8

const (
	// Hooks is the little that shows whether packets miss all rules. While it differs,
	// load balancers are told to avoid the node.
	Hooks Extent = iota
	// Touched is what other programs are known to have written to since it last matched.
	// It is compared after Hooks, and both must cost next to nothing if there is no such thing.
	Touched
	// OneService is all that the packets of one Service meet.
	OneService
	// Everything is the audit of each sync period. It runs beside Sync, so it touches
	// what they share only under the Lock.
	Everything
)

// Lock runs a step while no Sync does, with the plan that the last one wrote. Changes
// wait meanwhile, so the step must be short. It fails without running the step once
// a Sync has failed or been Full, since the comparison is then out of date.
type Lock func(step func(*plan.Plan) error) error

// Held is the Lock of a caller that keeps Sync from running by itself.
func Held(p *plan.Plan) Lock {
	return func(step func(*plan.Plan) error) error { return step(p) }
}

// The rest of this file helps to write a Diff.

// Comparison compares some part of the rules with the kernel.
type Comparison func() (differences []string, err error)

// All runs comparisons until one fails.
func All(comparisons ...Comparison) (differences []string, _ error) {
	for _, compare := range comparisons {
		found, err := compare()
		if differences = append(differences, found...); err != nil {
			return differences, err
		}
	}
	return differences, nil
}

// First runs comparisons until one finds something, which is reason enough for a repair.
func First(comparisons ...Comparison) (differences []string, err error) {
	for _, compare := range comparisons {
		if differences, err = compare(); len(differences) > 0 || err != nil {
			break
		}
	}
	return differences, err
}

// Locked makes a comparison safe beside Sync.
func Locked(lock Lock, compare Comparison) Comparison {
	return func() (differences []string, err error) {
		err = lock(func(*plan.Plan) (err error) {
			differences, err = compare()
			return err
		})
		return differences, err
	}
}

// longestHold is about how long Each holds the lock at a time.
const longestHold = 500 * time.Microsecond

// Each compares the entries of a map that Sync may change, until one differs. It meets
// each entry that is there all along once, with the value that it has then.
func Each[K comparable, V any](lock Lock, entries func(*plan.Plan) map[K]V, compare func(K, V) ([]string, error)) Comparison {
	return func() (differences []string, err error) {
		var next func() (K, bool)
		stop, more := func() {}, true
		defer func() { stop() }()
		step := func(p *plan.Plan) error {
			current := entries(p)
			if next == nil {
				next, stop = iter.Pull(maps.Keys(current))
			}
			for started := time.Now(); more && time.Since(started) < longestHold; {
				var key K
				key, more = next()
				value, exists := current[key]
				if !more || !exists {
					continue
				}
				found, err := compare(key, value)
				if differences = append(differences, found...); err != nil {
					return err
				}
			}
			return nil
		}
		for more && len(differences) == 0 && err == nil {
			err = lock(step)
		}
		return differences, err
	}
}
