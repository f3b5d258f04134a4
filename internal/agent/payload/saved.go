package payload

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
)

// savedName is the file in which a list merger finds further requests, if it lies beside the merger.
const savedName = "variables"

// SaveRequests writes requests for the list merger, and a copy of the merger, to the folder that holds all builds.
// It returns the path of the copy, which is the same for each build. The requests name this build's own files, so
// a program that has started keeps its build when another is saved.
func (f Folder) SaveRequests(requests []string) (merger string, err error) {
	var lines []byte
	for _, request := range requests {
		if strings.Contains(request, "\n") {
			return "", fmt.Errorf("%q cannot be saved, since it has a line break", request)
		}
		lines = fmt.Appendln(lines, request)
	}
	code, err := os.ReadFile(f.ListMerger())
	if err != nil {
		return "", err
	}
	parent := filepath.Dir(string(f))
	if err := ensureFile(filepath.Join(parent, savedName), lines); err != nil {
		return "", err
	}
	merger = filepath.Join(parent, listMergerName)
	return merger, ensureFile(merger, code)
}
