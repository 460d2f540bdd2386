// Usage: pipeline PART [healthy]. Runs one part of a service for ever, with a planted problem unless it is healthy.
package main

import (
	"fmt"
	"os"
)

type node struct{ left, right *node }

var kept, latest *node

// Does not wait for its channels.
func awaitJobs(jobs, stop chan int) {
	for {
		select {
		case <-jobs:
		case <-stop:
			return
		default:
		}
	}
}

func takeJobs(jobs, stop chan int) {
	for {
		select {
		case <-jobs:
		case <-stop:
			return
		}
	}
}

func buildTree(depth int) *node {
	if depth == 0 {
		return nil
	}
	return &node{buildTree(depth - 1), buildTree(depth - 1)}
}

func countNodes(tree *node) int {
	if tree == nil {
		return 0
	}
	return 1 + countNodes(tree.left) + countNodes(tree.right)
}

func main() {
	jobs, stop, healthy := make(chan int), make(chan int), len(os.Args) > 2
	kept = buildTree(18)
	fmt.Println("ready")
	switch {
	case os.Args[1] == "select" && healthy:
		go takeJobs(jobs, stop)
		for {
			jobs <- 1
		}
	case os.Args[1] == "select":
		awaitJobs(jobs, stop)
	case healthy:
		for {
			_ = fmt.Sprint(countNodes(kept))
		}
	default:
		for {
			latest = buildTree(10)
		}
	}
}
