package replay

import (
	"io/fs"
	"os"
	"slices"
)

// A fileSet knows its files by any of their paths. It keeps them by inode, since a job may have thousands.
type fileSet map[uint64][]fs.FileInfo

func (s fileSet) add(info fs.FileInfo) { s[inodeOf(info)] = append(s[inodeOf(info)], info) }

func (s fileSet) has(info fs.FileInfo) bool {
	return slices.ContainsFunc(s[inodeOf(info)], func(other fs.FileInfo) bool { return os.SameFile(info, other) })
}
