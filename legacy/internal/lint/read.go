package lint

import (
	"context"
	"io"
	"path/filepath"
	"slices"

	"github.com/kubeproxy/kube-proxy/legacy/internal/finding"
	"github.com/kubeproxy/kube-proxy/legacy/internal/input"
)

// read goes on past what it cannot read, so that one run reports it all.
func (r *request) read(ctx context.Context, stdin io.Reader) (texts []input.Text, problems finding.List) {
	seen := map[string]bool{}
	for _, path := range r.paths {
		some, err := input.Read(path, stdin)
		if err != nil {
			problems.Add(finding.UnreadableFile, finding.Place{File: path}, err.Error(), "correct that, or leave it out of the input")
		}
		texts = append(texts, slices.DeleteFunc(some, func(t input.Text) bool {
			repeated := seen[filepath.Clean(t.Name)]
			seen[filepath.Clean(t.Name)] = true
			return repeated
		})...)
	}
	if r.kubeconfig != "" {
		texts = append(texts, r.fetch(ctx, &problems)...)
	}
	return texts, problems
}

func (r *request) fetch(ctx context.Context, problems *finding.List) (texts []input.Text) {
	at := finding.Place{File: r.kubeconfig}
	cluster, err := input.Connect(r.kubeconfig, r.context)
	if err == nil {
		texts, err = cluster.Workloads(ctx, r.namespace)
	}
	if err != nil {
		problems.Add(finding.UnreadableFile, at, err.Error(), "correct that, or give the objects as files")
		return nil
	}
	services, err := cluster.Services(ctx)
	if err != nil {
		problems.Add(finding.PartialView, at, "the Services cannot be listed, so none is named: "+err.Error(), "let the account list them in all namespaces")
	}
	return append(texts, services...)
}
