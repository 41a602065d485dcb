package server

import (
	"embed"
	"net/http"
)

//go:embed openapi.yaml deputy-plan.js
var assets embed.FS

// PlanElement serves the script that defines <deputy-plan>, for an app to mount among its own pages.
func PlanElement() http.Handler { return asset("deputy-plan.js") }

func asset(name string) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { http.ServeFileFS(w, r, assets, name) })
}
