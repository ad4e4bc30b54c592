package proxy

import (
	"context"
	"errors"
	"fmt"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubeproxy/kube-proxy/shared/internal/kube"
	"github.com/kubeproxy/kube-proxy/shared/internal/source"
	"github.com/kubeproxy/kube-proxy/shared/model"
)

const probeTimeout = 10 * time.Second // for each request

// checkSource returns the Node, or the zero value.
func (p Proxy) checkSource(ctx context.Context, list *checklist) model.Node {
	store := source.NewStore()
	if len(p.Config.Manifests) > 0 {
		if _, err := p.readManifests(store); !list.add("manifests", err, true) {
			return model.Node{}
		}
	} else if !p.checkAPI(ctx, list, store) {
		return model.Node{}
	}
	node := store.NodeState().Node
	var err error
	if isMissing(node) {
		err = errors.New("there is none, so /healthz fails and local endpoints may be missed; give the name that the kubelet uses with --node-name")
	}
	list.add("Node "+p.Config.NodeName, err, false)
	return node
}

func isMissing(node model.Node) bool { return len(node.IPs) == 0 && !node.Eligible }

// checkAPI reports whether it could ask for the Node.
func (p Proxy) checkAPI(ctx context.Context, list *checklist, store *source.Store) bool {
	client, err := p.connect()
	if err == nil {
		if err = briefly(ctx, client.Reach); apierrors.IsUnauthorized(err) {
			err = fmt.Errorf("it does not take the credentials: %w; renew them", err)
		} else if err != nil {
			err = fmt.Errorf("%w; give an address and a certificate authority that work from this node with no proxy, so not the kubernetes ClusterIP", err)
		}
	}
	// Someone who names no cluster may be asking about the kernel alone.
	if !list.add("API server", err, client != nil || p.Config.Kubeconfig != "" || p.Config.APIServer != "") {
		return false
	}
	for _, permission := range append(source.Permissions(client, p.Config.NodeName), client.EventPermission(p.Config.NodeName)) {
		if err := briefly(ctx, permission.Try); permission.Loss != "" && errors.Is(err, kube.ErrNotServed) {
			list.add("no need to "+permission.Name+", which this release of Kubernetes lacks", nil, false)
		} else {
			list.add("permission to "+permission.Name, withRemedy(permission, err), permission.Loss == "")
		}
	}
	return briefly(ctx, func(ctx context.Context) error { return source.ListNode(ctx, client, p.Config.NodeName, store) }) == nil
}

func withRemedy(permission kube.Permission, err error) error {
	if err == nil || errors.Is(err, kube.ErrNotServed) {
		return err
	}
	if permission.Loss != "" {
		err = fmt.Errorf("%w; without it, %s", err, permission.Loss)
	}
	switch {
	case apierrors.IsForbidden(err):
		return fmt.Errorf("%w; bind the account to the role system:node-proxier", err)
	case apierrors.IsNotFound(err):
		return fmt.Errorf("%w; use a newer Kubernetes", err)
	}
	return fmt.Errorf("%w; see to the API server's health", err)
}

func briefly(ctx context.Context, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, probeTimeout)
	defer cancel()
	return try(ctx)
}
