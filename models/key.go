package models

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"regexp"
	"strings"
	"unicode"

	"github.com/deputy/deputy/models/internal/wire"
)

// authorize gives an endpoint its key or its source of tokens.
func (t *target) authorize(e *wire.Endpoint) (err error) {
	e.KeyHeader = cmp.Or(t.Profile.KeyHeader, "Authorization") // the clouds take a token as a bearer's, whatever header their keys use
	switch {
	case (t.Credential != nil || t.TokenFile != "") && (t.APIKey != "" || t.APIKeyEnv != ""), t.Credential != nil && t.TokenFile != "":
		return errors.New("give only one of an API key, a token_file and a Credential")
	case t.Credential != nil:
		e.Credential, e.KeyAdvice = t.Credential, "check the token that Config.Credential returns"
	case t.TokenFile != "":
		e.Credential, e.KeyAdvice = tokenFile(t.TokenFile), "check that the token in "+t.TokenFile+" is being renewed"
		if _, err := e.Credential(context.Background()); err != nil {
			return fmt.Errorf("token_file must be the path of a file that holds the token: %w", err)
		}
	default:
		if e.Key, e.KeyAdvice, err = t.key(); e.Key != "" {
			wire.SetKey(e.Header, t.profile.KeyHeader, e.Key)
		}
	}
	return err
}

func tokenFile(path string) func(context.Context) (string, error) {
	return func(context.Context) (string, error) {
		token, err := os.ReadFile(path)
		return string(token), errors.Unwrap(err) // without the path, which by mistake may be the token
	}
}

var variableName = regexp.MustCompile(`^[A-Za-z_]\w{0,31}$|^[A-Z_][A-Z0-9_]*$`)

// key returns the API key, and what to do if the provider refuses it.
func (t *target) key() (key, advice string, err error) {
	variable := t.APIKeyEnv
	if variable == "" && t.ownsAddress() {
		variable = t.provider.keyEnv
	}
	key, source := strings.TrimSpace(t.APIKey), "Config.APIKey"
	if key == "" {
		key, source = strings.TrimSpace(os.Getenv(variable)), variable
	}
	switch {
	case key == "" && variable != "" && !variableName.MatchString(variable):
		return "", "", errors.New("api_key_env must be the name of a variable, not the key itself")
	case strings.ContainsFunc(key, unicode.IsControl):
		return "", "", fmt.Errorf("the key in %s holds a line break or another control character", source)
	case key != "":
		return key, "check the key in " + source, nil
	case variable == "" && t.provider.keyEnv != "":
		return "", "no key was sent: " + t.provider.keyEnv + " goes to another address only if api_key_env names it", nil
	case variable == "":
		return "", "no key was sent: name its variable with api_key_env", nil
	case t.APIKeyEnv != "" || !t.selfHosted():
		return "", "", fmt.Errorf("it needs an API key: set %s", variable)
	}
	return "", "no key was sent: set " + variable, nil
}

// ownsAddress reports whether the provider's usual key is meant for the base URL. Azure and self-hosted servers have no fixed address.
func (t *target) ownsAddress() bool {
	return t.selfHosted() || t.provider.baseURL == "" || strings.HasPrefix(t.provider.baseURL+"/", t.base.Scheme+"://"+t.base.Host+"/")
}
