package models

import (
	"net/url"

	"github.com/deputy/deputy/models/internal/wire"
	"github.com/deputy/deputy/runtime"
)

func newOllama(client *wire.Client, _ *url.URL, _ string) runtime.Model { return client }
