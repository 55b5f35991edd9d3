//go:build !unix

package main

import "os"

// peakBytes is never reached: the test bed's brokers start only on Unix.
func peakBytes(*os.ProcessState) int64 { panic("peak memory can be measured only on Unix") }

func flushDisks() {}
