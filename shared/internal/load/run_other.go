//go:build !linux

package load

import (
	"context"
	"errors"
)

// Run needs conntrack.
func (*Counter) Run(context.Context) error { return errors.ErrUnsupported }
