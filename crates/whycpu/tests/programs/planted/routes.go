// Serves requests to itself for ever, with no socket. The argument plants a problem: `regexp` or `json`.
package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
)

var (
	mode     = strings.Join(os.Args[1:], "")
	settings = []byte(`{"limits": [` + strings.Repeat(`{"name": "a", "most": 1},`, 200) + `{}]}`)
)

func matchRoute(path string) bool {
	if mode != "regexp" {
		return strings.HasPrefix(path, "/items/")
	}
	return regexp.MustCompile(`^/(items|orders|users)/[0-9a-f]{1,32}(/[a-z]+){0,8}$`).MatchString(path) // planted
}

func loadSettings() (all map[string]interface{}) {
	if mode == "json" {
		_ = json.Unmarshal(settings, &all) // planted
	}
	return all
}

func main() {
	handler := http.HandlerFunc(func(answer http.ResponseWriter, request *http.Request) {
		fmt.Fprintln(answer, matchRoute(request.URL.Path), len(loadSettings()))
	})
	// Live data keeps the collector from running all the time.
	ballast := make([]byte, 64<<20)
	fmt.Println("ready")
	for number := 0; len(ballast) > number%2; number++ {
		ballast[number%4096]++
		handler.ServeHTTP(httptest.NewRecorder(), httptest.NewRequest("GET", fmt.Sprint("/items/", number), nil))
	}
}
