//go:build unix

package localmodel

import (
	"os/exec"
	"syscall"
)

// ownProcessGroup confines the tether's kill to the server, and keeps Ctrl-C from stopping the model under running turns.
func ownProcessGroup(cmd *exec.Cmd) error {
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	return nil
}
