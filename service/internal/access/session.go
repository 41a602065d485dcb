package access

import (
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/deputy/deputy/journal"
)

// A session lasts for SessionLife, unless SessionStream has a record of its end. That record is needed for as long.
const (
	SessionLife   = 12 * time.Hour
	SessionStream = "sessions"
)

// Sessions are tokens that stand for keys, so that a browser never keeps one.
// Every process with a key accepts its tokens, and removing the key revokes them.
type Sessions struct {
	policy *Policy
	log    journal.Log
}

// NewSessions records on log which sessions have ended.
func NewSessions(policy *Policy, log journal.Log) Sessions { return Sessions{policy, log} }

// Start returns a new token for a key, and when it expires.
func (Sessions) Start(secret string) (token string, expires time.Time) {
	expires = time.Now().Add(SessionLife)
	return sign(sha256.Sum256([]byte(secret)), strconv.FormatInt(expires.Unix(), 10)+"-"+rand.Text()), expires
}

// Resume returns the holder of a token.
func (s Sessions) Resume(ctx context.Context, token string) (Caller, error) {
	caller, key, valid := s.verify(token)
	if !valid {
		return Caller{}, ErrUnauthorized
	}
	if end, err := s.log.Head(ctx, key); err != nil {
		return Caller{}, err
	} else if end.Seq != 0 {
		return Caller{}, ErrUnauthorized
	}
	return caller, nil
}

// End makes every process refuse a token from now on.
func (s Sessions) End(ctx context.Context, token string) error {
	caller, key, valid := s.verify(token)
	if !valid {
		return nil
	}
	_, err := s.log.Append(caller.Act(ctx, "", ""), journal.Record{}, journal.Record{Key: key, Kind: "session:ended"})
	if errors.Is(err, journal.ErrConflict) { // it had ended already
		return nil
	}
	return err
}

// verify checks a token's signature and expiry, and returns the key under which its end is recorded.
func (s Sessions) verify(token string) (_ Caller, _ journal.Key, valid bool) {
	session, _, _ := strings.Cut(token, ".")
	expires, id, _ := strings.Cut(session, "-")
	seconds, err := strconv.ParseInt(expires, 10, 64)
	found := slices.IndexFunc(s.policy.digests, func(digest [sha256.Size]byte) bool {
		return hmac.Equal([]byte(token), []byte(sign(digest, session)))
	})
	if err != nil || found < 0 || time.Now().Unix() >= seconds {
		return Caller{}, journal.Key{}, false
	}
	caller := s.policy.callers[found]
	return caller, journal.Scope{Tenant: caller.Tenant}.Key(SessionStream, id), true
}

func sign(digest [sha256.Size]byte, session string) string {
	mac := hmac.New(sha256.New, digest[:])
	mac.Write([]byte("session " + session))
	return session + "." + hex.EncodeToString(mac.Sum(nil))
}
