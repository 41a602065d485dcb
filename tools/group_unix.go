//go:build unix

package tools

import (
	"os/exec"
	"syscall"
)

// ownGroup returns a function that signals a started command and its children.
// It also keeps Ctrl-C from ending a server in the middle of an action.
func ownGroup(command *exec.Cmd) func(syscall.Signal) {
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return func(signal syscall.Signal) { _ = syscall.Kill(-command.Process.Pid, signal) } // it fails if all have gone
}
