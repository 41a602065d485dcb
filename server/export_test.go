package server

import (
	"maps"
	"slices"

	"github.com/deputy/deputy/service"
)

// Routes lists the patterns of the API, so that tests cover each one that is added.
func Routes() []string {
	return slices.Sorted(maps.Keys(server{new(service.Service)}.routes()))
}
