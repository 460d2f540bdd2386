// Writes its own CPU, heap and block profiles.
package main

import (
	"os"
	"runtime"
	"runtime/pprof"
	"sort"
	"strconv"
	"syscall"
	"time"
)

var kept [][]string

func cpuTime() time.Duration {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return time.Duration(usage.Utime.Nano())
}

func words(depth int) []string {
	if depth == 0 {
		return nil
	}
	list := words(depth - 1)
	for i := 0; i < 1000; i++ {
		list = append(list, strconv.Itoa(i*7919%10007))
	}
	sort.Strings(list)
	return list
}

func create(name string) *os.File {
	file, err := os.Create(name)
	if err != nil {
		panic(err)
	}
	return file
}

func main() {
	runtime.MemProfileRate = 4096
	runtime.SetBlockProfileRate(1)
	pprof.StartCPUProfile(create("cpu.pprof"))
	done := make(chan bool)
	go func() {
		for cpuTime() < 500*time.Millisecond {
			kept = append(kept, words(8))
		}
		done <- true
	}()
	<-done
	pprof.StopCPUProfile()
	runtime.GC()
	for _, name := range []string{"heap", "block"} {
		pprof.Lookup(name).WriteTo(create(name+".pprof"), 0)
	}
}
