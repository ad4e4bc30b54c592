package source

import (
	"fmt"
	"strconv"
	"strings"

	"github.com/kubeproxy/kube-proxy/shared/model"
)

const (
	algorithmAnnotation = "kube-proxy.kubeproxy.github.io/algorithm"
	weightAnnotation    = "kube-proxy.kubeproxy.github.io/weight"
)

func readAlgorithm(out *model.Service, annotations map[string]string) {
	text, given := annotations[algorithmAnnotation]
	if !given {
		return
	}
	var known bool
	if out.Algorithm, known = model.ParseAlgorithm(strings.TrimSpace(text)); !known {
		out.Algorithm = model.Random
		out.BadAlgorithm = fmt.Sprintf("served at random: the annotation %s is %.80q; set it to one of %s",
			algorithmAnnotation, text, strings.Join(model.AlgorithmNames[model.Random:], ", "))
	}
}

func readWeight(out *model.Slice, annotations map[string]string) {
	text, given := annotations[weightAnnotation]
	if !given {
		return
	}
	if n, err := strconv.ParseUint(strings.TrimSpace(text), 10, 8); err == nil && n <= model.MaxWeight {
		out.Weight = &model.Weight{Value: uint8(n)}
		return
	}
	out.Weight = &model.Weight{Value: 1, Problem: fmt.Sprintf(
		"EndpointSlice %s has the weight 1: the annotation %s is %.80q; set it to a whole number from 0 to %d", out.Name.Name, weightAnnotation, text, model.MaxWeight)}
}
