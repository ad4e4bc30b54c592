//go:build !windows

package host

import (
	"context"
	"errors"
)

// RunAsService fails, since only Windows has a service control manager.
func RunAsService(context.Context, func(context.Context) error) error {
	return errors.New("--windows-service works only on Windows; remove it")
}

// KeepServiceLog does nothing, since only a Windows service lacks a standard error.
func KeepServiceLog() (flush func()) { return func() {} }
