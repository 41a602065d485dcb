package service

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/hex"
	"slices"
	"strconv"
	"strings"
	"time"
)

// Session returns a token that stands for a key until it expires, so that a browser never keeps the key.
// Every process with that key accepts it, and removing the key revokes it.
func (a *Access) Session(secret string, expires time.Time) string {
	return sign(sha256.Sum256([]byte(secret)), strconv.FormatInt(expires.Unix(), 10))
}

// Resume returns the holder of a token from [Access.Session].
func (a *Access) Resume(token string) (Caller, error) {
	expires, _, _ := strings.Cut(token, ".")
	seconds, err := strconv.ParseInt(expires, 10, 64)
	found := slices.IndexFunc(a.digests, func(digest [sha256.Size]byte) bool {
		return hmac.Equal([]byte(token), []byte(sign(digest, expires)))
	})
	if err != nil || found < 0 || time.Now().Unix() >= seconds {
		return Caller{}, ErrUnauthorized
	}
	return a.callers[found], nil
}

func sign(digest [sha256.Size]byte, expires string) string {
	mac := hmac.New(sha256.New, digest[:])
	mac.Write([]byte("session until " + expires))
	return expires + "." + hex.EncodeToString(mac.Sum(nil))
}
