// Methods, a closure and inlined calls.
package main

import (
	"fmt"
	"os"
	"sort"
)

type tally struct{ lengths []int }

func double(x int) int { return 2*x + len(os.Args) }

func quadruple(x int) int { return double(double(x)) }

//go:noinline
func (t *tally) add(word string) {
	t.lengths = append(t.lengths, quadruple(len(word)))
}

func main() {
	var t tally
	for _, word := range os.Args {
		t.add(word)
	}
	sort.Slice(t.lengths, func(a, b int) bool { return t.lengths[a] < t.lengths[b] })
	fmt.Println(t.lengths)
}
