// Package nodetest tests the images and manifests as a node would run them. The
// manifests go through kubectl or kubeadm to a real API server, a stand-in for
// the kubelet runs the pod under runc, and real packets cross the test bed.
package nodetest
