package service

import (
	"slices"
	"time"

	"github.com/deputy/deputy/runtime"
	"github.com/deputy/deputy/service/traces"
)

// TracesConfig says what the traces of runs hold, and for how long.
type TracesConfig struct {
	// MaxAge and MaxBytes default to 7 days and 256 MiB. Past either, the oldest traces go.
	MaxAge   time.Duration `yaml:"max_age"`
	MaxBytes int64         `yaml:"max_bytes"`
	// OmitContent keeps out all that users, models and tools wrote.
	OmitContent bool `yaml:"omit_content"`
	// CaptureReasoning adds the models' private reasoning. No config file can turn it on.
	CaptureReasoning bool `yaml:"-"`
}

// record starts the recorder, and returns the observers with its own added.
func (s *Service) record(config TracesConfig, observers []*runtime.Observer) []*runtime.Observer {
	s.recorder = traces.NewRecorder(s.bus, traces.Config{OmitContent: config.OmitContent, CaptureReasoning: config.CaptureReasoning})
	return append(slices.Clip(observers), s.recorder.Observer())
}

// Recorder returns what publishes the events of this service's runs.
func (s *Service) Recorder() *traces.Recorder { return s.recorder }
