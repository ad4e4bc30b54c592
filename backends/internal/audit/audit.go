// Package audit holds what the backends' audits share.
package audit

import (
	"context"
	"fmt"
	"iter"
	"maps"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/plan"
	"github.com/kubeproxy/kube-proxy/shared/proxy"
)

// turnLength is about the longest that a change waits for an audit.
const turnLength = 500 * time.Microsecond

// Check is one comparison with the kernel.
type Check func() (differences []string, err error)

// All runs checks until one fails.
func All(checks ...Check) (differences []string, _ error) {
	for _, check := range checks {
		found, err := check()
		if differences = append(differences, found...); err != nil {
			return differences, err
		}
	}
	return differences, nil
}

// First runs checks until one finds something, which is reason enough for a repair.
func First(checks ...Check) (differences []string, err error) {
	for _, check := range checks {
		if differences, err = check(); len(differences) > 0 || err != nil {
			break
		}
	}
	return differences, err
}

// InTurn makes a check safe beside Sync.
func InTurn(turn proxy.Turn, check Check) Check {
	return func() (differences []string, err error) {
		err = turn(func(*plan.Plan) (err error) {
			differences, err = check()
			return err
		})
		return differences, err
	}
}

// Each looks at the entries of a map that Sync may change, in many short turns,
// until one finds something. It meets each entry that is there all along once,
// with the value that it has then.
func Each[K comparable, V any](turn proxy.Turn, entries func(*plan.Plan) map[K]V, look func(K, V) ([]string, error)) Check {
	return func() (differences []string, err error) {
		var next func() (K, bool)
		stop, more := func() {}, true
		defer func() { stop() }()
		step := func(p *plan.Plan) error {
			current := entries(p)
			if next == nil {
				next, stop = iter.Pull(maps.Keys(current))
			}
			for started := time.Now(); more && time.Since(started) < turnLength; {
				var key K
				key, more = next()
				value, exists := current[key]
				if !more || !exists {
					continue
				}
				found, err := look(key, value)
				if differences = append(differences, found...); err != nil {
					return err
				}
			}
			return nil
		}
		for more && len(differences) == 0 && err == nil {
			err = turn(step)
		}
		return differences, err
	}
}

// Alone is the Turn of a caller that runs between Syncs already.
func Alone(p *plan.Plan) proxy.Turn {
	return func(step func(*plan.Plan) error) error { return step(p) }
}

// Verify ends a Sync for a caller that runs no audits, as when a wrapper hides the Auditor.
func Verify(ctx context.Context, backend proxy.Auditor, u proxy.Update) error {
	if !u.Verify || u.Audited {
		return nil
	}
	differences, err := backend.Audit(ctx, Alone(u.Plan))
	if len(differences) > 0 {
		return fmt.Errorf("something else has changed the rules: %s", differences[0])
	}
	return err
}
