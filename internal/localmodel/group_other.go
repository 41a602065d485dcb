//go:build !unix

package localmodel

import (
	"errors"
	"os/exec"
)

func ownProcessGroup(*exec.Cmd) error {
	return errors.New("the local model needs Linux, macOS or WSL; run Ollama or llama-server yourself and configure it as the model")
}
