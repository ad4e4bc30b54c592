// Package nfnl makes single requests to the kernel's netfilter subsystems.
package nfnl
