// Package backendtest holds what the tests and benchmarks of several backends share.
package backendtest
