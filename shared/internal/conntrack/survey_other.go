//go:build !linux

package conntrack

import "errors"

// Survey exists only on Linux.
type Survey struct{}

// NewSurvey fails here.
func NewSurvey(bool) (*Survey, error) { return nil, errors.ErrUnsupported }

// Close does nothing.
func (*Survey) Close() error { return nil }

// Take finds no flow.
func (*Survey) Take() (Usages, error) { return Usages{}, nil }
