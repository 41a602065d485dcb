package server

import (
	"fmt"
	"net/http"
	"time"
)

const (
	agentModel = "deputy"
	plainModel = "deputy-plain"
)

type modelCard struct {
	ID      string `json:"id"`
	Object  string `json:"object"`
	Created int64  `json:"created"`
	OwnedBy string `json:"owned_by"`
}

var modelCards = []modelCard{
	{agentModel, "model", time.Now().Unix(), "deputy"},
	{plainModel, "model", time.Now().Unix(), "deputy"},
}

func findModel(id string) (modelCard, error) {
	for _, card := range modelCards {
		if card.ID == id {
			return card, nil
		}
	}
	return modelCard{}, &statusError{http.StatusNotFound, "model_not_found", fmt.Sprintf("there is no model %.80q: use %s or %s", id, agentModel, plainModel)}
}

func listModels(w http.ResponseWriter, _ *http.Request) error {
	return writeJSON(w, http.StatusOK, struct {
		Object string      `json:"object"`
		Data   []modelCard `json:"data"`
	}{"list", modelCards})
}

func getModel(w http.ResponseWriter, r *http.Request) error {
	card, err := findModel(r.PathValue("model"))
	if err != nil {
		return err
	}
	return writeJSON(w, http.StatusOK, card)
}
