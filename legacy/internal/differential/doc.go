// Package differential has only tests. They give the same flags and file to
// this executable and to Kubernetes' own kube-proxy 1.34.3, which $UPSTREAM
// names, and compare the exit codes and what --write-config-to writes.
//
// The flags -cases and -seed make a longer or another run.
package differential
