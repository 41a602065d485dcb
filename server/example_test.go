package server_test

import (
	"context"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"

	"github.com/deputy/deputy/server"
	"github.com/deputy/deputy/service"
)

func Example() {
	data, err := os.MkdirTemp("", "deputy")
	if err != nil {
		log.Fatal(err)
	}
	defer os.RemoveAll(data)
	svc, err := service.Open(context.Background(), service.Config{Data: data, Keys: []service.Key{{Secret: "a-secret", Role: service.RoleApp}}})
	if err != nil {
		log.Panic(err)
	}
	defer svc.Close()

	mux := http.NewServeMux()
	mux.Handle("/deputy/", http.StripPrefix("/deputy", server.New(svc, server.Config{})))

	for _, key := range []string{"a-guess", "a-secret"} {
		request, reply := httptest.NewRequest(http.MethodPost, "/deputy/api/plans", strings.NewReader(`{"title":"Move"}`)), httptest.NewRecorder()
		request.Header.Set("Authorization", "Bearer "+key)
		mux.ServeHTTP(reply, request)
		fmt.Println(reply.Code)
	}
	// Output:
	// 401
	// 201
}
