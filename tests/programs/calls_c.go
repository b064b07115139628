// Spins in C, which it reaches through three Go functions.
package main

/*
__attribute__((noinline)) long spin_in_c(void) {
	volatile long sum = 0;
	for (long i = 0; i < 1000000; i++) sum += i;
	return sum;
}
*/
import "C"

//go:noinline
func inner() int { return int(C.spin_in_c()) + 1 }

//go:noinline
func middle() int { return inner() + 1 }

//go:noinline
func outer() int { return middle() + 1 }

func main() {
	for i := 0; i < 400; i++ {
		outer()
	}
}
