package hnssim

import (
	"slices"
	"strings"

	"github.com/kubeproxy/kube-proxy/backends/winkernel/internal/hns"
)

// The reads of hns.Service, made of the calls that hcsshim makes them of.

// filter picks objects. An empty field matches all.
type filter struct{ ID, Name, VirtualNetwork string }

func (f filter) matches(id, name, network string) bool {
	same := func(want, got string) bool { return want == "" || strings.EqualFold(want, got) }
	return same(f.ID, id) && same(f.Name, name) && same(f.VirtualNetwork, network)
}

// The kinds of object, as the names of calls have them.
const (
	network  = "Network"
	endpoint = "Endpoint"
	balancer = "LoadBalancer"
)

func (h *HNS) enumerate(kind string, f filter) (ids []string, err error) {
	ids = []string{}
	err = h.call(Call{"Enumerate" + kind + "s", f.ID}, func(s *State) error {
		for id, n := range s.Networks {
			if kind == network && f.matches(id, n.Name, "") {
				ids = append(ids, id)
			}
		}
		for id, e := range s.Endpoints {
			if kind == endpoint && f.matches(id, e.Name, e.HostComputeNetwork) {
				ids = append(ids, id)
			}
		}
		for id := range s.Balancers {
			if kind == balancer && f.matches(id, "", "") {
				ids = append(ids, id)
			}
		}
		return nil
	})
	slices.Sort(ids)
	return ids, err
}

func query[Doc any](h *HNS, kind, id string, find func(*State, string) (Doc, bool)) (doc Doc, err error) {
	err = h.call(Call{"Query" + kind, id}, func(s *State) error {
		var found bool
		if doc, found = find(s, strings.ToUpper(id)); !found {
			return NotFound
		}
		return nil
	})
	return doc, err
}

func (s *State) network(id string) (hns.NetworkDoc, bool) {
	doc, found := s.Networks[id]
	return doc, found
}

// endpoint writes the MAC in another form than it was given in.
func (s *State) endpoint(id string) (hns.EndpointDoc, bool) {
	doc, found := s.Endpoints[id]
	doc.MacAddress = strings.ToUpper(strings.ReplaceAll(doc.MacAddress, "-", ":"))
	return doc, found
}

// balancer lists the endpoints in another order and case than they were given in.
func (s *State) balancer(id string) (hns.BalancerDoc, bool) {
	doc, found := s.Balancers[id]
	doc.PortMappings, doc.HostComputeEndpoints = slices.Clone(doc.PortMappings), slices.Clone(doc.HostComputeEndpoints)
	slices.Reverse(doc.HostComputeEndpoints)
	for i, listed := range doc.HostComputeEndpoints {
		doc.HostComputeEndpoints[i] = strings.ToUpper(listed[:len(listed)/2]) + strings.ToLower(listed[len(listed)/2:])
	}
	if found && s.Shows != nil {
		s.Shows(&doc)
	}
	return doc, found
}

// list fails as a whole if an object goes while it is read.
func list[Doc any](h *HNS, kind string, f filter, find func(*State, string) (Doc, bool)) ([]Doc, error) {
	ids, err := h.enumerate(kind, f)
	docs := make([]Doc, len(ids))
	for i := 0; i < len(ids) && err == nil; i++ {
		docs[i], err = query(h, kind, ids[i], find)
	}
	if err != nil {
		return nil, err
	}
	return docs, nil
}

func first[Doc any](docs []Doc, err error, missing hns.Code) (doc Doc, _ error) {
	if err == nil && len(docs) == 0 {
		err = missing
	}
	if err != nil {
		return doc, err
	}
	return docs[0], nil
}

// Version is part of hns.Service.
func (h *HNS) Version() (v hns.Version, err error) {
	err = h.call(Call{Op: "Version"}, func(s *State) error {
		v = s.Version
		return nil
	})
	return v, err
}

// Network is part of hns.Service.
func (h *HNS) Network(name string) (hns.NetworkDoc, error) {
	docs, err := list(h, network, filter{Name: name}, (*State).network)
	return first(docs, err, NetworkMissing)
}

// Endpoints is part of hns.Service.
func (h *HNS) Endpoints(network string) ([]hns.EndpointDoc, error) {
	return list(h, endpoint, filter{VirtualNetwork: network}, (*State).endpoint)
}

// EndpointIDs is part of hns.Service.
func (h *HNS) EndpointIDs(network string) ([]string, error) {
	return h.enumerate(endpoint, filter{VirtualNetwork: network})
}

// Endpoint is part of hns.Service.
func (h *HNS) Endpoint(id string) (hns.EndpointDoc, error) {
	docs, err := list(h, endpoint, filter{ID: id}, (*State).endpoint)
	return first(docs, err, EndpointMissing)
}

// Balancers is part of hns.Service.
func (h *HNS) Balancers() ([]hns.BalancerDoc, error) {
	return list(h, balancer, filter{}, (*State).balancer)
}

// BalancerIDs is part of hns.Service.
func (h *HNS) BalancerIDs() ([]string, error) { return h.enumerate(balancer, filter{}) }

// Balancer is part of hns.Service.
func (h *HNS) Balancer(id string) (hns.BalancerDoc, error) {
	docs, err := list(h, balancer, filter{ID: id}, (*State).balancer)
	return first(docs, err, NotFound)
}
