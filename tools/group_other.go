//go:build !unix

package tools

import (
	"os/exec"
	"syscall"
)

func ownGroup(command *exec.Cmd) func(syscall.Signal) {
	return func(syscall.Signal) { _ = command.Process.Kill() } // it fails if the process has gone
}
