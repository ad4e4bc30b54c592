//go:build !linux

package main

var programs = map[string]program{}
