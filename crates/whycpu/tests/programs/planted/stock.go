// A service that asks its own supplier over HTTP. The argument plants a problem. It prints the supplier's address.
package main

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"sync"
	"time"
)

var (
	problem = os.Args[len(os.Args)-1]
	shelf   sync.Mutex
	news    = make(chan int, 4)
)

//go:noinline
func reserve() {
	shelf.Lock()
	defer shelf.Unlock()
	if problem == "mutex" {
		time.Sleep(300 * time.Millisecond)
	}
}

//go:noinline
func announce() {
	news <- 1
}

//go:noinline
func askSupplier(address string) {
	if response, err := http.Get("http://" + address); err == nil {
		io.Copy(io.Discard, response.Body)
		response.Body.Close()
	}
}

func main() {
	listener, _ := net.Listen("tcp", "127.0.0.1:0")
	go http.Serve(listener, http.HandlerFunc(func(http.ResponseWriter, *http.Request) {
		if problem == "upstream" {
			time.Sleep(time.Hour)
		}
	}))
	for i := 0; i < 8; i++ {
		go func() {
			for {
				reserve()
				announce()
				time.Sleep(5 * time.Millisecond)
			}
		}()
	}
	go func() {
		for problem != "channel" {
			<-news
		}
	}()
	fmt.Println(listener.Addr())
	for {
		askSupplier(listener.Addr().String())
		time.Sleep(200 * time.Millisecond)
	}
}
