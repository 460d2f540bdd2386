// Two goroutines take turns, on stacks that grow, and each calls leaf 2000 times. A third is preempted wherever it is.
package main

import "runtime"

var sink int

//go:noinline
func leaf() { sink++ }

//go:noinline
func descend(depth int, wait, wake chan int) {
	if depth > 0 {
		descend(depth-1, wait, wake)
		return
	}
	<-wait
	leaf()
	wake <- 0
}

//go:noinline
func ping(wait, wake, done chan int) {
	for i := 0; i < 2000; i++ {
		descend(i%500, wait, wake)
	}
	done <- 0
}

//go:noinline
func pong(wait, wake, done chan int) {
	for i := 0; i < 2000; i++ {
		descend(i%300, wait, wake)
		if i%500 == 0 {
			runtime.GC()
		}
	}
	done <- 0
}

//go:noinline
func busy(done chan int) {
	for i := 0; i < 20000000; i++ {
		leaf()
	}
	done <- 0
}

func main() {
	first, second, done := make(chan int, 1), make(chan int, 1), make(chan int, 1)
	go ping(first, second, done)
	go pong(second, first, done)
	first <- 0
	<-done
	<-done
	go busy(done)
	for len(done) == 0 {
		runtime.GC()
	}
}
