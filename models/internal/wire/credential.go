package wire

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"unicode"
)

// SetKey puts a key in the named header.
func SetKey(header http.Header, name, key string) {
	if strings.EqualFold(name, "Authorization") {
		key = "Bearer " + key
	}
	header.Set(name, key)
}

// authorize returns the headers of the next request, which the caller must not change, and the key among them.
func (c *Client) authorize(ctx context.Context) (_ http.Header, key string, err error) {
	if c.Credential == nil {
		return c.Header, c.Key, nil
	}
	if key, err = c.Credential(ctx); err != nil {
		return nil, "", err
	}
	if key = strings.TrimSpace(key); key == "" || strings.ContainsFunc(key, unicode.IsControl) {
		return nil, "", errors.New("it is empty, or more than one line")
	}
	header := c.Header.Clone()
	SetKey(header, c.KeyHeader, key)
	return header, key, nil
}

// renewed reports whether the token has changed since it was refused.
func (c *Client) renewed(ctx context.Context, refused string) bool {
	_, key, err := c.authorize(ctx)
	return err == nil && key != refused
}
