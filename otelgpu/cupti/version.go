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

// release returns the toolkit release. CUPTI 12.1 reports the version of 12.0.
func (v Version) release() (major, minor int) {
	switch {
	case v >= version13_0:
		return int(v / 10000), int(v / 100 % 100)
	case v >= version12_0:
		return 12, int(min(v, version12_9) - version12_0)
	}
	return 0, 0
}

// AtLeast reports whether v is of that toolkit release or a later one. CUPTI
// 12.1 counts as 12.0.
func (v Version) AtLeast(major, minor int) bool {
	ourMajor, ourMinor := v.release()
	return ourMajor > major || ourMajor == major && ourMinor >= minor
}

// String returns the toolkit release, such as "12.8".
func (v Version) String() string {
	if v == version12_0 {
		return "12.0 or 12.1"
	}
	major, minor := v.release()
	return fmt.Sprintf("%d.%d", major, minor)
}
