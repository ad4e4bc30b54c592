//go:build linux

package xtables

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"runtime"
	"strings"
	"syscall"
	"time"

	"github.com/kubeproxy/kube-proxy/backends/internal/nftmonitor"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/nfnetlink"
)

// Variant is iptables-nft or iptables-legacy.
type Variant = config.IPTablesVariant

var (
	variants = []Variant{config.IPTablesNFT, config.IPTablesLegacy}
	families = []model.Family{model.IPv4, model.IPv6}
)

// lockWait is how many seconds to wait for the xtables lock.
const lockWait = "5"

// Tools are the programs of one variant, for one family.
type Tools struct {
	Variant Variant
	Family  model.Family

	savePath, restorePath string
	otherIsClean          bool      // the other variant is known to hold no stale rules
	nextClean             time.Time // when CleanOtherVariant may try again

	reads   int                   // counts calls of Read; each makes earlier tables out of date
	conn    *nfnetlink.Conn       // nil until it is needed
	audited map[string]checkpoint // at which each table of iptables-legacy last matched; only Audit uses it
	ahead   rulesAhead

	// Watch sets these: the first two for iptables-nft, and the others for iptables-legacy.
	subscription *nftmonitor.Subscription
	journal      journal
	polled       map[string]*polledTable
	pollSocket   legacySocket
}

// Find locates a variant's programs on the PATH. A host with one variant may have only plain names.
func Find(variant Variant, family model.Family) (*Tools, error) {
	plain := "iptables"
	if family == model.IPv6 {
		plain = "ip6tables"
	}
	exact := plain + "-" + string(variant)
	for _, stem := range []string{exact, plain} {
		save, saveErr := exec.LookPath(stem + "-save")
		restore, restoreErr := exec.LookPath(stem + "-restore")
		if saveErr == nil && restoreErr == nil && (stem == exact || variantOf(restore) == variant) {
			return &Tools{Variant: variant, Family: family, savePath: save, restorePath: restore}, nil
		}
	}
	return nil, fmt.Errorf("%s-restore and %[1]s-save are not on the PATH; install the package iptables", exact)
}

// variantOf reads a program's variant from its --version. Releases before 1.8 name none, and are legacy.
func variantOf(program string) Variant {
	switch out, err := exec.Command(program, "--version").Output(); {
	case err != nil:
		return config.IPTablesAuto
	case bytes.Contains(out, []byte("nf_tables")):
		return config.IPTablesNFT
	}
	return config.IPTablesLegacy
}

func (t *Tools) restore(ctx context.Context, script []byte, flags ...string) (warnings string, err error) {
	warnings, err = stream(ctx, t.restorePath, script, io.Discard, t.ignoreCommits, append(flags, "--noflush", "--wait="+lockWait)...)
	switch {
	case err == nil || errors.Is(err, ErrDenied):
		return warnings, err
	case !t.privileged(): // iptables-legacy would say only that it cannot open the table
		return warnings, fmt.Errorf("%w; %w", err, ErrDenied)
	}
	return warnings, fmt.Errorf("%w%s", err, blamedLine(warnings, script))
}

// ignoreCommits keeps a child's commits out of the journal. The kernel gives a process its own ID for a
// netlink port, unless that is taken; the commits then count as foreign, which costs only a comparison.
func (t *Tools) ignoreCommits(pid int) (undo func()) {
	if t.subscription == nil {
		return func() {}
	}
	return t.subscription.Ignore(uint32(pid))
}

func (t *Tools) privileged() bool {
	if _, err := nftHasAnyChain(t.Family, "filter", []string{"INPUT"}); err != nil || t.Variant == config.IPTablesNFT {
		return err == nil
	}
	socket, err := syscall.Socket(syscall.AF_INET, syscall.SOCK_RAW|syscall.SOCK_CLOEXEC, syscall.IPPROTO_RAW)
	if err == nil {
		_ = syscall.Close(socket) // it was never used
	}
	return !errors.Is(err, syscall.EPERM)
}

// save lists one table or, given "", all that exist.
func (t *Tools) save(ctx context.Context, table string) (string, error) {
	var flags []string
	if table != "" {
		// Asking iptables-legacy for a table creates it, and every packet then meets it.
		if t.Variant == config.IPTablesLegacy && !legacyTableExists(t.Family, table) {
			return "", nil
		}
		flags = []string{"--table", table}
	}
	listing, _, err := run(ctx, t.savePath, nil, flags...)
	return listing, err
}

func run(ctx context.Context, program string, input []byte, flags ...string) (stdout, stderr string, err error) {
	var out strings.Builder
	stderr, err = stream(ctx, program, input, &out, nil, flags...)
	return out.String(), stderr, err
}

// stream runs a program. If started is not nil, it is called with the process ID, and its result at the end.
func stream(ctx context.Context, program string, input []byte, stdout io.Writer, started func(pid int) (ended func()), flags ...string) (stderr string, err error) {
	var messages strings.Builder
	cmd := exec.CommandContext(ctx, program, flags...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = bytes.NewReader(input), stdout, &messages
	// Kill the child if we die, or it could write old rules over those of the next proxy. The
	// kernel sends the signal when the parent thread ends, so stay on this thread.
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err = cmd.Start(); err == nil {
		if started != nil {
			defer started(cmd.Process.Pid)()
		}
		err = cmd.Wait()
	}
	if err != nil {
		return messages.String(), explain(program, err, messages.String())
	}
	return messages.String(), nil
}
