package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/cluster"
	"github.com/kubeproxy/kube-proxy/shared/internal/conntrack"
	"github.com/kubeproxy/kube-proxy/shared/internal/host"
	"github.com/kubeproxy/kube-proxy/shared/internal/source"
)

const probeTimeout = 10 * time.Second

// Check writes a line for each thing that Run needs, and returns an error if
// one is missing. It changes nothing.
func (p Proxy) Check(ctx context.Context, out io.Writer) error {
	var list checklist
	p.checkKernel(&list)
	p.checkSysctls(&list)
	p.checkSource(ctx, &list)
	if _, err := io.WriteString(out, list.text.String()); err != nil {
		return err
	}
	if list.failed {
		return errors.New("this node cannot run the proxy as configured; see the lines marked FAIL")
	}
	return nil
}

type checklist struct {
	text   strings.Builder
	failed bool
}

func (c *checklist) add(subject string, err error, required bool) {
	switch {
	case err == nil:
		fmt.Fprintf(&c.text, "ok    %s\n", subject)
	case required:
		fmt.Fprintf(&c.text, "FAIL  %s: %v\n", subject, err)
		c.failed = true
	default:
		fmt.Fprintf(&c.text, "warn  %s: %v\n", subject, err)
	}
}

func (p Proxy) checkKernel(list *checklist) {
	k := p.openFamilies()
	defer k.close()
	for _, family := range allFamilies {
		primary := len(p.Config.NodeIPs) > 0 && cluster.FamilyOf(p.Config.NodeIPs[0]) == family
		list.add(p.Driver.Mode+" for "+family.String(), k.unusable[family], primary || len(k.backends) == 0)
	}
	if p.Driver.Check != nil && len(k.backends) > 0 {
		for _, c := range p.Driver.Check(p.Config) {
			list.add(c.Subject, c.Err, c.Required)
		}
	}
	if host.Linux {
		list.add("conntrack clean-up", conntrack.Check(), true)
	}
}

func (p Proxy) checkSysctls(list *checklist) {
	sysctls := p.sysctls()
	if p.needsLoopbackRouting() {
		sysctls = append(sysctls, host.RouteLoopback)
	}
	for _, s := range sysctls {
		list.add(s.String(), s.Check(), !s.HostWide)
	}
}

func (p Proxy) checkSource(ctx context.Context, list *checklist) {
	if p.Config.Manifests != "" {
		_, err := p.readManifests(source.NewStore(func() {}))
		list.add("manifests", err, true)
		return
	}
	client, err := p.connect()
	if err == nil {
		ctx, cancel := context.WithTimeout(ctx, probeTimeout)
		defer cancel()
		err = client.Probe(ctx)
	}
	// Someone who names no cluster may be asking about the kernel alone.
	list.add("API server", err, client != nil || p.Config.Kubeconfig != "" || p.Config.APIServer != "")
}
