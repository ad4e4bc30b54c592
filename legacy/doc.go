// Package legacy knows the options of Kubernetes' own kube-proxy. It converts
// them to the modern configuration, and then runs the same proxy. Only cmd
// imports it, so that deleting it leaves the per-backend commands working.
package legacy
