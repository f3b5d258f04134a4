package importers

import (
	"bytes"
	"regexp"
)

const (
	// tarMarkOffset is where a tar archive's header has its mark.
	tarMarkOffset = 257

	// firstMemberOffset is how much white space may come before the first member of a JSON object.
	firstMemberOffset = 32

	// nsightSystemsColumn matches the columns that only the reports of Nsight Systems have.
	nsightSystemsColumn = `(?i)\b(Start|Duration|Total Time|API Dur) ?(\((n|u|µ|m)?s(ec)?\)|:ts_ns|:dur_ns)` +
		`|\bCorrId\b|\bGrdX\b|\bTotal \(MB\)`
)

func beginsWith(mark string) func(head []byte) bool { return hasWithin(0, mark) }

// hasWithin recognises a file in which a mark begins no later than at an offset.
func hasWithin(offset int, mark string) func(head []byte) bool {
	return func(head []byte) bool {
		start := head[:min(len(head), offset+len(mark))]
		return bytes.Contains(start, []byte(mark))
	}
}

// isTextWith recognises a text file whose head matches a regular expression.
func isTextWith(pattern string) func(head []byte) bool {
	compiled := regexp.MustCompile(pattern)
	return func(head []byte) bool { return !isBinary(head) && compiled.Match(head) }
}

func isBinary(head []byte) bool {
	return bytes.ContainsFunc(head, func(r rune) bool { return r < ' ' && r != '\t' && r != '\n' && r != '\r' })
}

// isProtobufList recognises a list of protobuf's field 1, whose tag is a line feed. Perfetto and XLA write such files.
func isProtobufList(head []byte) bool { return isBinary(head) && head[0] == '\n' }

func isXLAProfile(head []byte) bool {
	hasPlane := bytes.Contains(head, []byte("/device:")) || bytes.Contains(head, []byte("/host:"))
	return hasPlane && isProtobufList(head)
}
