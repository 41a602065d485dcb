package embedded

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/nats-io/nats-server/v2/server"

	"github.com/deputy/deputy/journal"
)

func startServer(config Config) (*server.Server, error) {
	srv, err := server.NewServer(&server.Options{
		ServerName:        "deputy",
		DontListen:        true,
		NoSigs:            true,
		JetStream:         true,
		StoreDir:          config.Dir,
		SyncAlways:        true,
		JetStreamMaxStore: config.MaxBytes,
		MaxPayload:        journal.MaxRecordBytes + 64<<10, // with room for headers
	})
	if err != nil {
		return nil, err
	}
	log := serverLog{fatal: make(chan error, 1)}
	srv.SetLogger(log, false, false)
	srv.Start()
	select {
	case err = <-log.fatal:
	default:
		if !srv.ReadyForConnections(startTimeout) {
			err = errors.New("the NATS server did not start")
		}
	}
	if err != nil {
		stopServer(srv)
		return nil, err
	}
	return srv, nil
}

func stopServer(srv *server.Server) {
	srv.Shutdown()
	srv.WaitForShutdown()
}

// serverLog passes on the server's problems, and catches the reason for a failed start.
type serverLog struct{ fatal chan error }

func (l serverLog) Fatalf(format string, args ...any) {
	select {
	case l.fatal <- fmt.Errorf(format, args...):
	default:
	}
}

func (serverLog) Errorf(format string, args ...any) {
	slog.Error("embedded NATS: " + fmt.Sprintf(format, args...))
}

func (serverLog) Warnf(format string, args ...any) {
	slog.Debug("embedded NATS: " + fmt.Sprintf(format, args...))
}

func (serverLog) Noticef(string, ...any) {}
func (serverLog) Debugf(string, ...any)  {}
func (serverLog) Tracef(string, ...any)  {}
