// Calls a function so many times on each of some goroutines, and prints the nanoseconds of processor time for a call.
package main

import (
	"fmt"
	"os"
	"strconv"
	"sync"
	"syscall"
)

//go:noinline
func leaf(n int) int { return n + 1 }

// It has a stack check and a frame, as most functions do.
//
//go:noinline
func framed(n int) int { return unprobed(n) + 1 }

//go:noinline
func unprobed(n int) int { return n }

func processorTime() int64 {
	var usage syscall.Rusage
	syscall.Getrusage(syscall.RUSAGE_SELF, &usage)
	return usage.Utime.Nano() + usage.Stime.Nano()
}

func main() {
	work := map[string]func(int) int{"leaf": leaf, "framed": framed}[os.Args[1]]
	calls, _ := strconv.Atoi(os.Args[2])
	goroutines, _ := strconv.Atoi(os.Args[3])
	var group sync.WaitGroup
	start := processorTime()
	for i := 0; i < goroutines; i++ {
		group.Add(1)
		go func() {
			defer group.Done()
			for n := 0; n < calls/goroutines; {
				n = work(n)
			}
		}()
	}
	group.Wait()
	fmt.Println("ns", float64(processorTime()-start)/float64(calls))
}
