// Package conformance holds the scenarios that every Linux backend must pass.
//
// Each one runs the real executable on the two nodes of a testbed.Topology, against a
// real API server, once for each IP family. It sends real packets, by TCP, UDP
// and SCTP, and checks who answered and which source address they saw.
//
// selection_test.go picks the scenarios and families of a run, fixture_test.go
// and objects_test.go set one up, and expect_test.go has the assertions.
//
// With -upstream PATH the same scenarios run against Kubernetes' own
// kube-proxy, which shows that they ask for the right thing. Those in which
// this project means to differ say so with a call of departs, and are skipped.
// Where a backend lacks a declared capability, the scenario checks what happens instead.
//
// Every expectation also asks the running proxy to explain its connections, and fails if the
// answer differs from the packets. Where another program's rule decides, say so with overruled.
//
// No controller runs, so a scenario writes EndpointSlices and statuses itself. Checksum offload
// is off, so a rule that breaks a checksum loses the packet.
//
// main_test.go and selection_test.go declare the flags. TESTBED_USERNS=1 uses a user namespace
// even for root, as a rootless node does. TESTBED_PATIENCE=10s shortens the wait of a scenario
// that fails. TESTBED_SKIP names the tools to do without, as SKIP does for make.
package conformance
