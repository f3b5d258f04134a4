package cupti

import "fmt"

// A Version is a CUPTI API version. Later releases have greater ones.
type Version uint32

// The versions at which something in this package changes.
const (
	version12_0 Version = 18
	version12_2 Version = 20
	version12_3 Version = 21
	version12_4 Version = 22
	version12_6 Version = 24
	version12_8 Version = 26
	version12_9 Version = 27
	version13_0 Version = 130000
	version13_1 Version = 130100
)

// String returns the toolkit release, such as "12.8". CUPTI 12.0 and 12.1 report
// the same version.
func (v Version) String() string {
	switch {
	case v >= version13_0:
		return fmt.Sprintf("%d.%d", v/10000, v/100%100)
	case v >= version12_9:
		return "12.9"
	case v >= version12_2:
		return fmt.Sprintf("12.%d", v-version12_0)
	case v >= version12_0:
		return "12.0 or 12.1"
	}
	return fmt.Sprintf("API version %d", uint32(v))
}
