//go:build !linux

package main

import "os/exec"

// endWithParent does nothing: only Linux can pass on SIGKILL.
func endWithParent(*exec.Cmd) {}
