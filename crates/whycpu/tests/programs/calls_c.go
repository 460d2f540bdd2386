// Spends half a second of CPU time in C, which runs on the thread's stack and not on the goroutine's.
package main

/*
#include <time.h>

__attribute__((noinline)) void count(void) {
	while (clock() < CLOCKS_PER_SEC / 2) {
		for (volatile int i = 0; i < 100000; i++) {}
	}
}
*/
import "C"

func main() {
	C.count()
}
