// Spends equal spells of CPU time in each of the ways in which Go leaves a goroutine's stack.
package main

/*
#include <time.h>

__attribute__((noinline)) static void count(void) {
	for (volatile int i = 0; i < 3000000; i++) {}
}

extern void backInGo(void);
__attribute__((noinline)) static void callBack(void) {
	backInGo();
	__asm__ volatile("");
}
*/
import "C"

import (
	"runtime"
	"runtime/debug"
	"time"
)

var sink int

func repeat(work func()) {
	for end := C.clock() + C.CLOCKS_PER_SEC*3/10; C.clock() < end; {
		work()
	}
}

func inC() { C.count() }

func viaCallback() { C.callBack() }

//export backInGo
func backInGo() {
	for i := 0; i < 3000000; i++ {
		sink += i
	}
}

func onSystemStack() {
	var callers [32]uintptr
	for i := 0; i < 2000; i++ {
		runtime.Callers(0, callers[:])
	}
}

func inVdso() {
	for i := 0; i < 20000; i++ {
		sink += time.Now().Nanosecond()
	}
}

//go:noinline
func descend(depth int) int {
	var frame [64]int
	if depth == 0 {
		return 0
	}
	frame[depth%64] = descend(depth - 1)
	return frame[sink&63]
}

func growing() {
	done := make(chan int)
	go func() { done <- descend(2000) }()
	<-done
}

func main() {
	debug.SetGCPercent(-1)
	for _, work := range []func(){inC, viaCallback, onSystemStack, inVdso, growing} {
		repeat(work)
	}
}
