package units

import (
	"testing"

	"github.com/stretchr/testify/assert"
)

func TestDuration(t *testing.T) {
	for nanoseconds, want := range map[float64]string{
		0:      "0 ns",
		999:    "999 ns",
		1e3:    "1.0 µs",
		1.25e6: "1.25 ms",
		90e9:   "90.00 s",
	} {
		assert.Equal(t, want, Duration(nanoseconds))
	}
}
