// Package e2e tests the images, the manifests and the systemd unit as a node would
// run them. The manifests go through kubectl or kubeadm to a real API server, a
// fake kubelet runs the pod under runc, and real packets cross network namespaces.
//
// The tests build their own images. With -archives DIR they take those that "make image" wrote.
// The images for arm64 and Windows are never run.
package e2e
