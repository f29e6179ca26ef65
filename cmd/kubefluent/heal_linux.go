package main

import (
	"os/exec"
	"syscall"
)

// endWithParent passes on SIGKILL, which cannot be caught.
func endWithParent(cmd *exec.Cmd) {
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
