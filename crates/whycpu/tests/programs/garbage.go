// Keeps a large tree alive while it makes garbage, under a collector that is told to run all the time.
package main

import (
	"runtime/debug"
	"time"
)

type node struct{ left, right *node }

var kept *node

func grow(depth int) *node {
	if depth == 0 {
		return &node{}
	}
	return &node{grow(depth - 1), grow(depth - 1)}
}

func main() {
	kept = grow(19)
	debug.SetGCPercent(2)
	// By the clock, since a fast machine would end a fixed amount of work too soon for any finding.
	for start := time.Now(); time.Since(start) < time.Second; {
		grow(12)
	}
}
