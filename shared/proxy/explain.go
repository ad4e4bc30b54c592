package proxy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/kubeproxy/kube-proxy/shared/backend"
	"github.com/kubeproxy/kube-proxy/shared/config"
	"github.com/kubeproxy/kube-proxy/shared/internal/explain"
	"github.com/kubeproxy/kube-proxy/shared/internal/source"
	"github.com/kubeproxy/kube-proxy/shared/model"
	"github.com/kubeproxy/kube-proxy/shared/plan"
)

const listTimeout = 2 * time.Minute

// OfflineDriver stands in for a mode on any operating system, for Explain alone. It
// has a name and capabilities, and touches no kernel.
func OfflineDriver(mode string, caps plan.Capabilities) backend.Driver {
	return offlineDriver{mode: mode, caps: caps}
}

type offlineDriver struct {
	backend.Driver
	backend.Backend
	mode string
	caps plan.Capabilities
}

func (d offlineDriver) Mode() string                                               { return d.mode }
func (d offlineDriver) Open(*config.Config, model.Family) (backend.Backend, error) { return d, nil }
func (d offlineDriver) Capabilities() plan.Capabilities                            { return d.caps }

// Question is what the explain command is asked.
type Question struct {
	Subject   string // NAMESPACE/SERVICE or ADDRESS:PORT[/PROTOCOL]
	From      string // the client's address, if known
	Interface string // by which its packets enter the node, if known

	// Offline reads the source of Services, in place of asking a running proxy.
	// Of the Driver, that needs no more than an OfflineDriver has.
	Offline bool
	// NeedsNode makes it an error for that source to lack the Node.
	NeedsNode bool
	JSON      bool
}

// Validate says what is wrong with the question's text.
func (q Question) Validate() error {
	_, err := explain.Parse(q.Subject, q.From, q.Interface)
	return err
}

// Explain writes an answer, and says whether a Service has that name or address.
func (p Proxy) Explain(ctx context.Context, q Question, out io.Writer) (served bool, err error) {
	a, err := p.answer(ctx, q)
	if err != nil { // it may quote an object
		return false, errors.New(explain.Printable(strings.ReplaceAll(err.Error(), "\n", "; ")))
	}
	text := []byte(a.Text())
	if q.JSON {
		if text, err = a.JSON(); err != nil {
			return false, err
		}
	}
	_, err = out.Write(text)
	return a.Service != "", err
}

func (p Proxy) answer(ctx context.Context, q Question) (a explain.Answer, err error) {
	parsed, err := explain.Parse(q.Subject, q.From, q.Interface)
	switch {
	case err != nil:
		return a, err
	case q.Offline:
		view, err := p.offlineView(ctx, parsed, q.NeedsNode)
		if err == nil {
			a, _ = view.Answer(parsed)
		}
		return a, err
	case !p.Config.MetricsAddress.IsValid():
		return a, errors.New("a proxy answers on its metrics address, which is off; turn it on, or give --kubeconfig or --manifests")
	}
	return explain.Ask(ctx, p.Config.MetricsAddress, parsed)
}

func (p Proxy) offlineView(ctx context.Context, q explain.Question, needsNode bool) (explain.View, error) {
	view := explain.View{Node: p.Config.NodeName, Mode: p.Driver.Mode()}
	all, err := p.readOnce(ctx)
	if err != nil {
		return view, err
	}
	if isMissing(all.Node) {
		if needsNode {
			return view, fmt.Errorf("there is no Node %q; give --node-name", view.Node)
		}
		view.Notes = append(view.Notes, fmt.Sprintf("there is no Node %q, so its addresses, zone and pod CIDRs are unknown", view.Node))
	}
	// "kubectl get all" has none, and then every Service seems to have no endpoint.
	if !slices.ContainsFunc(all.Services, func(s model.ServiceState) bool { return len(s.Slices) > 0 }) {
		view.Notes = append(view.Notes, "no Service has an EndpointSlice or an Endpoints object; a dump must include them, since only a cluster turns a selector into endpoints")
	}
	view.Notes = append(view.Notes, explain.Namesakes(all, q)...)
	view.Placeholders = explain.AssignPlaceholders(all, q)
	all.HostAddrs = slices.Concat(p.Config.NodeIPs, all.Node.IPs)
	slices.SortFunc(all.HostAddrs, netip.Addr.Compare)
	all.HostAddrs = slices.Compact(all.HostAddrs)

	options := p.planOptions(allFamilies)
	options.RoutesLoopback = false // that is this host's setting, and not the node's
	view.Host = all.NodeState
	for _, family := range allFamilies {
		b, err := p.Driver.Open(p.Config, family)
		if err != nil {
			return view, err
		}
		planner := plan.NewPlanner(family, options)
		planner.SetCapabilities(b.Capabilities())
		planner.Apply(all)
		view.Planners = append(view.Planners, planner)
	}
	view.Notes = append(view.Notes, "no proxy was asked: this follows from the settings given here, and from the Node's first address of each family")
	return view, nil
}

// readOnce returns every object of the source.
func (p Proxy) readOnce(ctx context.Context) (all model.Changes, err error) {
	store := source.NewStore()
	if len(p.Config.Manifests) > 0 {
		_, err = p.readManifests(store)
	} else {
		err = p.listAPI(ctx, store)
	}
	all, _ = store.Take()
	return all, err
}

func (p Proxy) listAPI(ctx context.Context, store *source.Store) error {
	client, err := p.connect()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, listTimeout)
	defer cancel()
	return source.ListAPI(ctx, client, p.Config.NodeName, store)
}
