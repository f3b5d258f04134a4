//go:build !unix

package replay

import "io/fs"

func inodeOf(fs.FileInfo) uint64 { return 0 }
