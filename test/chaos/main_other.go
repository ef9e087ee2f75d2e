//go:build !linux

package main

import "log"

func main() { log.Fatal("chaos needs Linux, to limit another process's files") }
