// Package backend is the contract between the sync loop and a kernel.
//
// A backend translates the plan of one IP family, and knows nothing of Kubernetes.
// Every method is required, so the loop has one path for all backends. Two things are
// extra: Handover, for a mode whose connections cannot outlive its rules, and Counting.
package backend

import (
	"context"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

// Driver is one mode of the proxy, such as nftables.
type Driver interface {
	// Mode returns the name that Kubernetes has for it.
	Mode() string
	// Open returns the backend of one family, or says what the host lacks. It changes
	// nothing. After an error the family goes unserved, unless that is a FatalError.
	Open(*config.Config, model.Family) (Backend, error)
	// Sysctls lists the kernel settings that the mode needs. It is called after Open.
	Sysctls(*config.Config) []Sysctl
	// Leftovers says where the kernel has rules of this mode, whichever program wrote
	// them. It needs no program, and changes nothing.
	Leftovers() ([]string, error)
	// Cleanup removes those rules, in every family. It works after a crash, and when
	// there are none. The successor is the mode that has taken over, or "".
	Cleanup(c *config.Config, successor string) error
}

// Backend writes the plan of one family to the kernel. The loop calls its methods
// one at a time, apart from a Diff of Everything.
type Backend interface {
	// Capabilities says what the kernel can do. It is read before each plan, since HNS
	// tells its own only once it runs.
	Capabilities() plan.Capabilities
	// Sync makes the kernel match u. It is called for each change, and after each audit.
	//
	// A nonzero again asks for another call, even if nothing changes. After an error the
	// kernel's state counts as unknown, and the next update is Full. It comes after
	// again, if that is set, and otherwise after a pause that grows.
	Sync(ctx context.Context, u Update) (again time.Duration, err error)
	// Alerts receives a value when another program may have touched the rules. It is nil
	// if the kernel does not tell, and the loop then checks twice a second.
	Alerts() <-chan struct{}
	// Diff compares the kernel with what the last Sync wrote, which has succeeded unless
	// the extent is Hooks. It returns a plain line for each difference, or for the first
	// few, and writes nothing.
	Diff(context.Context, Scope) ([]string, error)
	// Repair undoes what a Diff of Hooks or Touched has found, and writes nothing else. The
	// plan is that of the last Sync. After an error the next update is Full, and comes at
	// once. errors.ErrUnsupported asks for that without anything having failed.
	Repair(context.Context, *plan.Plan) error
	// Check looks for what else on the host is in the way of s, or of any Service if
	// s is nil. It needs no earlier Sync, and changes nothing.
	Check(ctx context.Context, s *plan.Service) []Finding
	// GuardLoopback writes what plan.Network.GuardLoopback asks for, beside any rules
	// that are there. It is for the time before the first Sync.
	GuardLoopback(context.Context) error
	// Close releases handles. Traffic keeps flowing.
	Close() error
}

// Update is the desired state, and how it differs from the last one that was written.
type Update struct {
	Plan    *plan.Plan // valid until Sync returns
	Changes plan.Changes
	// Full says that the kernel may hold anything, so Changes is of no use. The kernel
	// must be made to hold the Plan, with no gap in service.
	Full bool
}

// Handover is a Driver whose kernel keeps connections in a table that no other mode
// can read. They must drain before its Cleanup.
type Handover interface {
	// Link names an interface of the mode's own, whose addresses are not the host's.
	Link() string
	// PrepareHandover readies the rules to work beside those of another mode. It is
	// called once, just before that mode's first write.
	PrepareHandover() error
	// Drain is called once the other mode has taken over, and after each pause that it
	// asks for. Cleanup follows when it asks for none.
	Drain(*config.Config) (again time.Duration, err error)
}

// FatalError stops the start of the proxy. It can come from Open, or from a Sync
// before the first that succeeds. Later it is a failure like any other.
type FatalError struct{ Cause error }

func (e FatalError) Error() string { return e.Cause.Error() }
func (e FatalError) Unwrap() error { return e.Cause }

// Finding is one line of the check command.
type Finding struct {
	Subject  string
	Err      error // nil if all is well
	Required bool  // the proxy cannot work without it
}

// Sysctl is a kernel setting, named by its path under /proc/sys.
type Sysctl struct {
	Path  string
	Value int
}
