//go:build !(linux && cgo)

package osthread

// QuickID is ID.
func QuickID() uint64 { return ID() }
