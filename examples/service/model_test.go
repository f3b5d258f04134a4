//go:build gpu

package main

import (
	"math"
	"testing"
)

func onCPU(tower uint64, state []float32, depth int) []float32 {
	weights := noise(tower, width*width, 0.1)
	for range depth {
		next := make([]float32, width)
		for i := range next {
			for j, x := range state {
				next[i] += weights[j*width+i] * x
			}
			next[i] /= 1 + max(next[i], -next[i])
		}
		state = next
	}
	return state
}

func TestTheKernelsComputeWhatTheCPUDoes(t *testing.T) {
	m, err := loadModel()
	if err != nil {
		t.Fatal(err)
	}
	input := noise(2, width, 1)
	inferred, err := m.infer(input, 3)
	if err != nil {
		t.Fatal(err)
	}
	generated, err := m.generate(input, 2)
	if err != nil {
		t.Fatal(err)
	}
	first, second, deep := onCPU(0, input, 3), onCPU(1, input, 3), onCPU(0, input, 8)
	for i := range width {
		if math.Abs(float64(inferred[i]-first[i]-second[i])) > 1e-4 || math.Abs(float64(generated[i]-deep[i])) > 1e-4 {
			t.Fatalf("element %d is %v and %v, want %v and %v", i, inferred[i], generated[i], first[i]+second[i], deep[i])
		}
	}
}
