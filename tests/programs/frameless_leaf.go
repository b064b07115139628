// Spins for a third of a second in a leaf that has no frame or, given an argument, in the collector.
package main

import (
	"os"
	"runtime"
	"time"
)

//go:noinline
func leaf(seed int) int {
	for i := 0; i < 200000; i++ {
		seed = seed*31 + i
	}
	return seed
}

//go:noinline
func middle(seed int) int { return leaf(seed) + 1 }

//go:noinline
func outer(seed int) int { return middle(seed) + 1 }

var heap [100000]*[2]*int

func main() {
	for i := range heap {
		heap[i] = new([2]*int)
	}
	for start, seed := time.Now(), 0; time.Since(start) < time.Second/3; {
		if len(os.Args) > 1 {
			runtime.GC()
		} else {
			seed = outer(seed)
		}
	}
}
