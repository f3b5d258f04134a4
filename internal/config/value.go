package config

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/otelgpu/opentelemetry-gpu/bridge"
)

// A Mode says when the GPU is traced. The C library's modes have the same numbers.
type Mode uint8

const (
	// ModeAlways traces all the time.
	ModeAlways Mode = iota
	// ModeSampled traces while a scope of a sampled span is open, up to a share of the time.
	ModeSampled
	// ModeRegion traces while a region is open.
	ModeRegion
	// ModeLight times every scope at its edges, and traces each kernel only in profile windows.
	ModeLight
)

var (
	modeNames      = []string{"always", "sampled", "region", "light"}
	errUnknownMode = errors.New("unknown mode")
)

func (m Mode) String() string {
	if int(m) >= len(modeNames) {
		return fmt.Sprintf("Mode(%d)", m)
	}
	return modeNames[m]
}

func parseMode(text string) (Mode, error) {
	index := slices.Index(modeNames, strings.ToLower(text))
	if index < 0 {
		return 0, fmt.Errorf("%w %q: use light, always, sampled or region", errUnknownMode, text)
	}
	return Mode(index), nil
}

// Graphs says how the user wants CUDA graphs traced. It is the setting graph-nodes, for which false differs from
// not given.
type Graphs uint8

const (
	// GraphsDefault traces graphs whole, except with a CUPTI in which that leaks.
	GraphsDefault Graphs = iota
	// GraphsWhole makes one record for each launch of a graph.
	GraphsWhole
	// GraphsByNode makes one record for each node of a graph.
	GraphsByNode
)

// GraphNodes returns the choice that a value of the setting graph-nodes stands for.
func GraphNodes(on bool) Graphs {
	if on {
		return GraphsByNode
	}
	return GraphsWhole
}

// A Choice is the value of a switch for which false differs from not given.
type Choice uint8

// The values of a [Choice].
const (
	NotChosen Choice = iota
	ChosenOff
	ChosenOn
)

// Choose returns the choice that a value stands for.
func Choose(on bool) Choice {
	if on {
		return ChosenOn
	}
	return ChosenOff
}

// String returns true, false, or an empty text if nothing was chosen.
func (c Choice) String() string {
	if c == NotChosen {
		return ""
	}
	return strconv.FormatBool(c == ChosenOn)
}

// Set parses text into the setting's field. For a list it adds to what is there. After an error the field's value
// has no meaning.
func (s Setting) Set(text string) (err error) {
	switch field := s.field.(type) {
	case *string:
		*field = text
	case *[]string:
		*field = append(*field, splitList(text)...)
	case *bool:
		*field, err = strconv.ParseBool(text)
		return wanted(err, "true or false")
	case *int:
		number, err := strconv.ParseInt(text, 0, strconv.IntSize)
		*field = int(number)
		return wanted(err, "a whole number")
	case *int64:
		*field, err = strconv.ParseInt(text, 0, 64)
		return wanted(err, "a whole number")
	case *float64:
		*field, err = strconv.ParseFloat(text, 64)
		return wanted(err, "a number")
	case *time.Duration:
		*field, err = time.ParseDuration(text)
		return wanted(err, "a duration such as 3s")
	case *Mode:
		*field, err = parseMode(text)
	case *Graphs:
		on, err := strconv.ParseBool(text)
		*field = GraphNodes(on)
		return wanted(err, "true or false")
	case *Choice:
		on, err := strconv.ParseBool(text)
		*field = Choose(on)
		return wanted(err, "true or false")
	case *bridge.Detail:
		err = field.UnmarshalText([]byte(strings.ToLower(text)))
	default:
		err = fmt.Errorf("the setting has a field of type %T, which cannot be set", field)
	}
	return err
}

// wanted replaces a parser's error with one that says what the user should write.
func wanted(err error, what string) error {
	if err == nil {
		return nil
	}
	return errors.New("want " + what)
}

// splitList returns the names between the commas of text.
func splitList(text string) []string {
	var names []string
	for name := range strings.SplitSeq(text, ",") {
		name = strings.TrimSpace(name)
		if name != "" {
			names = append(names, name)
		}
	}
	return names
}

// String returns the value of the setting's field, as [Setting.Set] takes it. It is empty for what is not set.
func (s Setting) String() string {
	switch field := s.field.(type) {
	case *string:
		return *field
	case *[]string:
		return strings.Join(*field, ",")
	case *bool:
		return strconv.FormatBool(*field)
	case *int:
		return strconv.Itoa(*field)
	case *int64:
		return strconv.FormatInt(*field, 10)
	case *float64:
		return strconv.FormatFloat(*field, 'g', -1, 64)
	case *time.Duration:
		if *field == 0 {
			return ""
		}
		return field.String()
	case *Graphs:
		if *field == GraphsDefault {
			return ""
		}
		return strconv.FormatBool(*field == GraphsByNode)
	case fmt.Stringer:
		return field.String()
	}
	return ""
}

// Type names the setting's type, in the words of package pflag.
func (s Setting) Type() string {
	switch s.field.(type) {
	case *bool, *Graphs, *Choice:
		return "bool"
	case *int, *int64:
		return "int"
	case *float64:
		return "float64"
	case *time.Duration:
		return "duration"
	}
	return "string"
}
