//go:build linux

package backendtest

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/plan"
	"github.com/kubeproxy/kube-proxy/shared/testing/testbed"
)

// Differ is the part of a backend that reads its rules back.
type Differ interface {
	Diff(context.Context, backend.Scope) ([]string, error)
}

// Examiner runs a backend's Diff on its host. Its methods return the differences as lines.
type Examiner struct {
	T       *testing.T
	Host    *testbed.Host
	Backend Differ
	Planner *plan.Planner
}

func (e Examiner) diff(scope backend.Scope) string {
	e.T.Helper()
	if scope.Lock == nil {
		scope.Lock = backend.Held(e.Planner.Plan())
	}
	var differences []string
	must(e.T, e.Host.Do(func() (err error) {
		differences, err = e.Backend.Diff(e.T.Context(), scope)
		return err
	}))
	return strings.Join(differences, "\n")
}

// QuickCheck compares the hooks.
func (e Examiner) QuickCheck() string {
	e.T.Helper()
	return e.diff(backend.Scope{Extent: backend.Hooks})
}

// Touched compares what other programs have written to.
func (e Examiner) Touched() string {
	e.T.Helper()
	return e.diff(backend.Scope{Extent: backend.Touched})
}

// Audit compares everything, with no Sync beside it.
func (e Examiner) Audit() string {
	e.T.Helper()
	return e.diff(backend.Scope{Extent: backend.Everything})
}

// AuditBeside runs an audit, and calls meanwhile on the host before and after each of its steps.
func (e Examiner) AuditBeside(meanwhile func() error) string {
	e.T.Helper()
	return e.diff(backend.Scope{Extent: backend.Everything, Lock: func(step func(*plan.Plan) error) error {
		return errors.Join(meanwhile(), step(e.Planner.Plan()), meanwhile())
	}})
}

// Inspect compares the named Services.
func (e Examiner) Inspect(names ...string) string {
	e.T.Helper()
	var all []string
	for name, s := range e.Planner.Plan().Services {
		if slices.Contains(names, name.Name) {
			all = append(all, e.diff(backend.Scope{Extent: backend.OneService, Service: s}))
		}
	}
	return strings.Join(slices.DeleteFunc(all, func(found string) bool { return found == "" }), "\n")
}

// FindsNothing fails the test if any comparison finds a difference.
func (e Examiner) FindsNothing(names ...string) {
	e.T.Helper()
	if found := e.QuickCheck() + e.Touched() + e.Audit() + e.Inspect(names...); found != "" {
		e.T.Fatalf("on a healthy node it found:\n%s", found)
	}
}
