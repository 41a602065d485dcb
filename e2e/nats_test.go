//go:build e2e

package e2e

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"

	"github.com/deputy/deputy/internal/want"
)

const natsPassword = "a-password-for-tests"

// natsServers are nats-server processes on loopback, which ask for a password and a client certificate.
type natsServers struct {
	t         *testing.T
	dir       string
	program   string
	addresses []string
	running   []*exec.Cmd
}

func natsProgram(t *testing.T) string {
	path := filepath.Join(binaries, "nats-server")
	if _, err := os.Stat(path); err != nil {
		output(t, exec.Command("go", "build", "-o", path, "github.com/nats-io/nats-server/v2"))
	}
	return path
}

func freeAddress(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	want.NoError(t, err)
	defer listener.Close()
	return listener.Addr().String()
}

// startNATS starts one server, or a cluster of several.
func startNATS(t *testing.T, program string, count int) *natsServers {
	n := &natsServers{t: t, dir: t.TempDir(), program: program, running: make([]*exec.Cmd, count)}
	writeCertificate(t, n.dir)
	var routes []string
	for range count {
		n.addresses, routes = append(n.addresses, freeAddress(t)), append(routes, freeAddress(t))
	}
	const tls = `tls {cert_file: cert.pem, key_file: key.pem, ca_file: cert.pem, verify: true}`
	for i := range count {
		config := fmt.Sprintf("server_name: n%d\nlisten: %q\njetstream {store_dir: store%[1]d, sync_interval: always}\n"+
			"authorization {user: deputy, password: %[3]q}\n%s\n", i, n.addresses[i], natsPassword, tls)
		if count > 1 {
			config += fmt.Sprintf("cluster {name: test, listen: %q, routes: [\"nats://%s\"], %s}\n", routes[i], strings.Join(routes, `", "nats://`), tls)
		}
		want.NoError(t, os.WriteFile(filepath.Join(n.dir, fmt.Sprint(i, ".conf")), []byte(config), 0o600))
		n.start(i)
		t.Cleanup(func() { n.kill(i) })
	}
	eventually(t, "NATS accepts clients", time.Minute, func() error {
		conn, err := n.connect()
		if err == nil {
			conn.Close()
		}
		return err
	})
	return n
}

// writeCertificate makes one certificate that is the authority, and also that of servers and clients.
func writeCertificate(t *testing.T, dir string) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	want.NoError(t, err)
	template := &x509.Certificate{
		NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, IsCA: true, BasicConstraintsValid: true,
	}
	certificate, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	want.NoError(t, err)
	secret, err := x509.MarshalPKCS8PrivateKey(key)
	want.NoError(t, err)
	for name, block := range map[string]*pem.Block{"cert.pem": {Type: "CERTIFICATE", Bytes: certificate}, "key.pem": {Type: "PRIVATE KEY", Bytes: secret}} {
		want.NoError(t, os.WriteFile(filepath.Join(dir, name), pem.EncodeToMemory(block), 0o600))
	}
}

func (n *natsServers) start(i int) {
	n.running[i] = exec.Command(n.program, "--config", fmt.Sprint(i, ".conf"))
	n.running[i].Dir = n.dir
	want.NoError(n.t, n.running[i].Start())
}

// kill is kill -9.
func (n *natsServers) kill(i int) {
	_ = n.running[i].Process.Kill() // it may have ended already
	_ = n.running[i].Wait()
}

func (n *natsServers) url(password string) string {
	prefix := "tls://deputy:" + password + "@"
	return prefix + strings.Join(n.addresses, ","+prefix)
}

// config is the part of Deputy's config file that reaches these servers.
func (n *natsServers) config(password string) string {
	return fmt.Sprintf("nats: {url: %q, ca_file: %[2]s/cert.pem, cert_file: %[2]s/cert.pem, key_file: %[2]s/key.pem}\n", n.url(password), n.dir)
}

func (n *natsServers) connect() (*nats.Conn, error) {
	certificate := filepath.Join(n.dir, "cert.pem")
	return nats.Connect(n.url(natsPassword), nats.RootCAs(certificate), nats.ClientCert(certificate, filepath.Join(n.dir, "key.pem")))
}

// streams describes Deputy's streams that have a copy on each server.
func (n *natsServers) streams() (map[string]*jetstream.ClusterInfo, error) {
	conn, err := n.connect()
	if err != nil {
		return nil, err
	}
	defer conn.Close()
	js, err := jetstream.New(conn)
	if err != nil {
		return nil, err
	}
	streams, lister := map[string]*jetstream.ClusterInfo{}, js.ListStreams(n.t.Context())
	for info := range lister.Info() {
		if info.Config.Replicas == len(n.running) {
			streams[strings.TrimPrefix(info.Config.Name, "deputy_")] = info.Cluster
		}
	}
	return streams, lister.Err()
}

func (n *natsServers) leader(stream string) (i int) {
	streams, err := n.streams()
	want.NoError(n.t, err)
	if streams[stream] == nil {
		n.t.Fatalf("stream %s is not on every server", stream)
	}
	_, err = fmt.Sscanf(streams[stream].Leader, "n%d", &i)
	want.NoError(n.t, err)
	return i
}

// whole checks that every copy of every stream is up to date.
func (n *natsServers) whole() error {
	streams, err := n.streams()
	for name, cluster := range streams {
		if cluster.Leader == "" || slices.ContainsFunc(cluster.Replicas, func(peer *jetstream.PeerInfo) bool { return !peer.Current || peer.Active > time.Second }) {
			return fmt.Errorf("a copy of stream %s is behind", name)
		}
	}
	return err
}

// eventually waits for check to pass, and ends the test if that takes longer than limit.
func eventually(t *testing.T, what string, limit time.Duration, check func() error) {
	t.Helper()
	since(t, time.Now(), what, limit, check)
}

// since is [eventually] counted from an earlier moment.
func since(t *testing.T, start time.Time, what string, limit time.Duration, check func() error) {
	t.Helper()
	for ticks := time.Tick(50 * time.Millisecond); ; <-ticks {
		err := check()
		if took := time.Since(start).Round(10 * time.Millisecond); took > limit {
			t.Fatalf("%s: not within %v (after %v: %v)", what, limit, took, err)
		} else if err == nil {
			t.Logf("%s: after %v", what, took)
			return
		}
	}
}
