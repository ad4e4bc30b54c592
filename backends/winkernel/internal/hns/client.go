package hns

import "fmt"

// Client wraps a Service, and converts its documents to and from values. A result is invalid if there is an error.
type Client struct{ Service Service }

// Network finds a network by its name.
func (c Client) Network(name string) (Network, error) {
	doc, err := c.Service.Network(name)
	return networkOf(doc), err
}

// Endpoints lists the endpoints of one network.
func (c Client) Endpoints(network ID) ([]Endpoint, error) {
	return list(func() ([]EndpointDoc, error) { return c.Service.Endpoints(string(network)) }, endpointOf)
}

// EndpointIDs lists the IDs of a network's endpoints, in a single call.
func (c Client) EndpointIDs(network ID) ([]ID, error) {
	return list(func() ([]string, error) { return c.Service.EndpointIDs(string(network)) }, idOf)
}

// Endpoint finds an endpoint by its ID, in any network.
func (c Client) Endpoint(id ID) (Endpoint, error) {
	doc, err := c.Service.Endpoint(string(id))
	return endpointOf(doc), err
}

// CreateEndpoint returns the endpoint as HNS has made it.
func (c Client) CreateEndpoint(network ID, e Endpoint) (Endpoint, error) {
	doc, err := c.Service.CreateEndpoint(e.doc(network))
	return endpointOf(doc), err
}

// DeleteEndpoint succeeds if the endpoint has gone already.
func (c Client) DeleteEndpoint(id ID) error { return remove(c.Service.DeleteEndpoint, id) }

// Balancers lists the load balancers of the whole host.
func (c Client) Balancers() ([]Balancer, error) { return list(c.Service.Balancers, balancerOf) }

// BalancerIDs lists their IDs, in a single call.
func (c Client) BalancerIDs() ([]ID, error) { return list(c.Service.BalancerIDs, idOf) }

// Balancer finds a load balancer by its ID.
func (c Client) Balancer(id ID) (Balancer, error) {
	doc, err := c.Service.Balancer(string(id))
	if err == nil && idOf(doc.ID) != id { // hcsshim returns the first that HNS lists, unchecked
		err = fmt.Errorf("asked for the load balancer %s, HNS returned %s", id, doc.ID)
	}
	return balancerOf(doc), err
}

// CreateBalancer returns the load balancer as HNS has made it.
func (c Client) CreateBalancer(b Balancer) (Balancer, error) {
	doc, err := c.Service.CreateBalancer(b.doc())
	return balancerOf(doc), err
}

// UpdateBalancer returns the load balancer as HNS now has it.
func (c Client) UpdateBalancer(id ID, b Balancer) (Balancer, error) {
	doc, err := c.Service.UpdateBalancer(string(id), b.doc())
	return balancerOf(doc), err
}

// DeleteBalancer succeeds if the load balancer has gone already.
func (c Client) DeleteBalancer(id ID) error { return remove(c.Service.DeleteBalancer, id) }

// listTries bounds how often a list is read again because an object went while
// it was read.
const listTries = 4

func list[Doc, Value any](read func() ([]Doc, error), convert func(Doc) Value) ([]Value, error) {
	docs, err := read()
	for try := 1; try < listTries && FaultOf(err) == NotFound; try++ {
		docs, err = read()
	}
	values := make([]Value, len(docs))
	for i, doc := range docs {
		values[i] = convert(doc)
	}
	return values, err
}

// remove deletes an object. It tries twice, since Windows Server 2019 fails a delete now and then for no reason.
func remove(call func(string) error, id ID) error {
	err := call(string(id))
	if fault := FaultOf(err); err != nil && fault != NotFound && fault != Down {
		err = call(string(id))
	}
	if FaultOf(err) == NotFound {
		return nil
	}
	return err
}
