//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
)

// A usage is what /proc says of a process or thread.
type usage struct {
	name       string
	parent     int
	cpuSeconds float64
	resident   float64 // MB
}

// readUsage takes a folder under /proc.
func readUsage(dir string) (u usage, err error) {
	text, err := os.ReadFile(filepath.Join(dir, "stat"))
	if err != nil {
		return u, err
	}
	stat := string(text)
	from, to := strings.IndexByte(stat, '('), strings.LastIndexByte(stat, ')')
	fields := strings.Fields(stat[to+1:])
	if from < 0 || to < from || len(fields) < 22 {
		return u, fmt.Errorf("%s/stat makes no sense", dir)
	}
	// proc(5) numbers the field after the name 3, and counts time in hundredths of a second.
	field := func(number int) float64 { value, _ := strconv.ParseFloat(fields[number-3], 64); return value }
	return usage{stat[from+1 : to], int(field(4)), (field(14) + field(15)) / 100, field(24) * float64(os.Getpagesize()) / 1e6}, nil
}

// findReader returns the folder of the reader that an otelgpu run has started.
func findReader(run int) (string, error) {
	dirs, _ := filepath.Glob("/proc/[0-9]*")
	for _, dir := range dirs {
		if u, err := readUsage(dir); err == nil && u.parent == run && u.name == "otelgpu-reader" {
			return dir, nil
		}
	}
	return "", fmt.Errorf("process %d has no reader", run)
}
