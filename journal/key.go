package journal

import (
	"cmp"
	"crypto/sha256"
	"encoding/base32"
	"encoding/binary"
	"fmt"
	"strings"
)

const (
	tokenAlphabet = "abcdefghijklmnopqrstuvwxyz234567"
	tokenLength   = 16
)

var tokenEncoding = base32.NewEncoding(tokenAlphabet)

// Hash turns any texts into a token of 16 letters and digits. It is the only
// way that a caller's text gets into a [Key], and so into a NATS subject.
func Hash(parts ...string) string {
	framed := make([]byte, 0, 256)
	for _, part := range parts {
		framed = append(binary.AppendUvarint(framed, uint64(len(part))), part...)
	}
	sum := sha256.Sum256(framed)
	return tokenEncoding.EncodeToString(sum[:tokenLength*5/8])
}

// Key names a sequence of records. Stream is 1 to 32 lower-case letters and
// digits; the other fields are tokens from [Hash]. A Key with empty fields is a
// pattern, in which they match anything: Key{Stream: "plans"} is a whole stream.
type Key struct {
	Stream, Tenant, User, Conversation, Name string
}

// Key returns the key of the thing that the scope calls name. For something
// that outlives the conversation, clear the scope's Conversation first.
func (s Scope) Key(stream, name string) Key {
	tenant := cmp.Or(s.Tenant, DefaultTenant)
	return Key{
		Stream:       stream,
		Tenant:       Hash(tenant),
		User:         Hash(tenant, s.User),
		Conversation: Hash(tenant, s.User, s.Conversation),
		Name:         Hash(tenant, s.User, s.Conversation, name),
	}
}

// Owned returns the pattern of what belongs to the scope's conversation or, if
// it names only a user, to that user. It is what an erasure covers.
func (s Scope) Owned(stream string) Key {
	pattern := s.Key(stream, "")
	pattern.Name = ""
	if s.User != "" && s.Conversation == "" {
		pattern.Conversation = ""
	}
	return pattern
}

// Reach returns the pattern of what the scope may see: the tenant for an
// operator, else all that is the user's, else only the conversation.
func (s Scope) Reach(stream string) Key {
	pattern := s.Owned(stream)
	if s.Operator {
		pattern.User = ""
	}
	if s.Operator || s.User != "" {
		pattern.Conversation = ""
	}
	return pattern
}

// Find returns the key whose [Key.ID] is id. An id that is malformed or out of
// the scope's reach is [ErrNotFound].
func (s Scope) Find(stream, id string) (Key, error) {
	reach := s.Reach(stream)
	key, ok := parseID(stream, reach.Tenant, id)
	if !ok || !reach.Matches(key) {
		return Key{}, ErrNotFound
	}
	return key, nil
}

// ID is the key's public name. It holds the owner's tokens, so that an operator
// finds the key without an index.
func (k Key) ID() string { return k.Name + k.Conversation + k.User }

func parseID(stream, tenant, id string) (Key, bool) {
	if len(id) != 3*tokenLength || !consistsOf(id, tokenAlphabet) {
		return Key{}, false
	}
	return Key{
		Stream: stream, Tenant: tenant,
		Name: id[:tokenLength], Conversation: id[tokenLength : 2*tokenLength], User: id[2*tokenLength:],
	}, true
}

// Matches reports whether the pattern k covers key.
func (k Key) Matches(key Key) bool {
	covers := func(pattern, token string) bool { return pattern == "" || pattern == token }
	return covers(k.Name, key.Name) && covers(k.Conversation, key.Conversation) &&
		covers(k.User, key.User) && covers(k.Tenant, key.Tenant) && covers(k.Stream, key.Stream)
}

// owners returns the tokens of the key's conversation, user and tenant, and "" for everyone.
func (k Key) owners() [4]string { return [...]string{k.Conversation, k.User, k.Tenant, ""} }

// owner returns the narrowest of [Key.owners] that all the keys of a pattern share.
func (k Key) owner() string { return cmp.Or(k.Conversation, k.User, k.Tenant) }

// Check refuses a key that is incomplete or malformed. It is for implementations of [Log].
func (k Key) Check() error {
	if k.Tenant == "" || k.User == "" || k.Conversation == "" || k.Name == "" {
		return fmt.Errorf("%w key: it is incomplete; make it with Scope.Key", ErrInvalid)
	}
	return k.CheckPattern()
}

// CheckPattern is [Key.Check] for a pattern within one stream.
func (k Key) CheckPattern() error {
	if k.Stream == "" || len(k.Stream) > 32 || !consistsOf(k.Stream, tokenAlphabet+"0189") {
		return fmt.Errorf("%w stream name %.40q: use 1 to 32 lower-case letters and digits", ErrInvalid, k.Stream)
	}
	for _, token := range [...]string{k.Tenant, k.User, k.Conversation, k.Name} {
		if token != "" && (len(token) != tokenLength || !consistsOf(token, tokenAlphabet)) {
			return fmt.Errorf("%w key: it holds text that is not from Hash", ErrInvalid)
		}
	}
	return nil
}

// CheckErasure is [Key.Check] for the pattern of [Log.Erase].
func (k Key) CheckErasure() error {
	if k.Tenant == "" {
		return fmt.Errorf("%w erasure: the pattern names no tenant", ErrInvalid)
	}
	k.Stream = cmp.Or(k.Stream, "all")
	return k.CheckPattern()
}

func consistsOf(text, alphabet string) bool { return strings.TrimLeft(text, alphabet) == "" }
