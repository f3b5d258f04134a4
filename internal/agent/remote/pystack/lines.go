package pystack

import "math"

// This file reads the line tables of CPython. Its source describes them in Objects/lnotab_notes.txt, and from 3.11 on
// in Objects/locations.md or InternalDocs/code_objects.md.

// instructionSize is the bytes of an instruction.
const instructionSize = 2

// lineAt returns the line of the instruction at an offset in bytes, or zero if it has none.
func (c *Code) lineAt(offset uint32) uint32 {
	var line int64
	switch {
	case offset > math.MaxInt32: // The frame has not begun to run.
		return c.FirstLine
	case c.Version <= 9:
		line = lineFromStarts(c.LineTable, int64(c.FirstLine), int64(offset))
	case c.Version == 10:
		line = lineFromRanges(c.LineTable, int64(c.FirstLine), int64(offset))
	default:
		line = lineFromLocations(c.LineTable, int64(c.FirstLine), int64(offset))
	}
	if line < 0 || line > math.MaxUint32 {
		return 0
	}
	return uint32(line)
}

// lineFromStarts reads the table of Python 3.9. Each pair of bytes has the distance to the start of a line's
// instructions, and the change of the line.
func lineFromStarts(table []byte, line, offset int64) int64 {
	// The table has no end mark, so the last line of one that the library has cut would seem to go on for ever.
	const cutSize = 12000
	isCut := len(table) >= cutSize
	for ; len(table) >= 2; table = table[2:] {
		offset -= int64(table[0])
		if offset < 0 {
			return line
		}
		line += int64(int8(table[1]))
	}
	if isCut {
		return 0
	}
	return line
}

// lineFromRanges reads the table of Python 3.10. Each pair of bytes has the length of a range of instructions, and the
// change of the line.
func lineFromRanges(table []byte, line, offset int64) int64 {
	const noLine = -128
	for ; len(table) >= 2; table = table[2:] {
		change := int64(int8(table[1]))
		offset -= int64(table[0])
		if change == noLine && offset < 0 {
			return 0
		}
		if change != noLine {
			line += change
		}
		if offset < 0 {
			return line
		}
	}
	return 0
}

// The first byte of an entry of the later tables has a mark, the entry's form, and how many instructions it covers.
const (
	entryMark  = 0x80
	formShift  = 3
	formMask   = 0xf
	lengthMask = 7
)

// The forms of such an entry. A lower one stays on the same line.
const (
	formOneLine   = 10 // this and the next two forms go on by no line, by one and by two
	formNoColumns = 13 // the change of the line follows
	formLong      = 14 // likewise
	formNoLine    = 15
)

// lineFromLocations reads the table of Python 3.11 and later.
func lineFromLocations(table []byte, line, offset int64) int64 {
	for i, first := range table {
		if first&entryMark == 0 {
			continue
		}
		form := first >> formShift & formMask
		switch {
		case form == formNoColumns || form == formLong:
			line += signedNumber(table[i+1:])
		case form >= formOneLine && form < formNoColumns:
			line += int64(form - formOneLine)
		}
		offset -= (int64(first&lengthMask) + 1) * instructionSize
		if offset < 0 && form == formNoLine {
			return 0
		}
		if offset < 0 {
			return line
		}
	}
	return 0
}

// signedNumber reads a number of six bits a byte, lowest first. Its own lowest bit is the sign.
func signedNumber(data []byte) int64 {
	const (
		bits     = 6
		goesOn   = 1 << bits
		maxBytes = 6
	)
	var number int64
	for i, part := range data[:min(len(data), maxBytes)] {
		number |= int64(part&(goesOn-1)) << (bits * i)
		if part&goesOn == 0 {
			break
		}
	}
	if number&1 != 0 {
		return -(number >> 1)
	}
	return number >> 1
}
