package embedded

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"math"
	"strings"

	"github.com/nats-io/nats-server/v2/server"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/deputy/deputy/bus"
	"github.com/deputy/deputy/journal"
)

// startServer deals with a limit that has fallen below what the traces have reserved, as the default does when
// the disk fills. The server would then let no stream be created or changed, so it first runs with more.
func startServer(config Config) (*server.Server, error) {
	srv, err := runServer(config)
	if err != nil {
		return nil, err
	}
	usage, err := srv.Jsz(nil)
	if err != nil || usage.ReservedStore <= uint64(usage.Config.MaxStore) { //nolint:gosec // it is positive
		return srv, nil //nolint:nilerr // the server runs
	}
	stopServer(srv)
	if srv, err = runServer(Config{Dir: config.Dir, MaxBytes: math.MaxInt64}); err != nil {
		return nil, err
	}
	err = capTraces(srv, usage.Config.MaxStore/4)
	if stopServer(srv); err != nil {
		return nil, fmt.Errorf("fit the traces within the store's limit: %w", err)
	}
	return runServer(config)
}

func capTraces(srv *server.Server, maxBytes int64) error {
	conn, err := nats.Connect("", nats.InProcessServer(srv))
	if err != nil {
		return err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), startTimeout)
	defer cancel()
	streams := js.ListStreams(ctx)
	for info := range streams.Info() {
		if strings.HasSuffix(info.Config.Name, "_"+bus.TraceStream) && info.Config.MaxBytes > maxBytes && err == nil {
			info.Config.MaxBytes = maxBytes
			_, err = js.UpdateStream(ctx, info.Config)
		}
	}
	return errors.Join(err, streams.Err())
}

func runServer(config Config) (*server.Server, error) {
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
