package kineto

import (
	"bytes"
	"path"
	"regexp"
	"strconv"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/activity"
	"github.com/otelgpu/opentelemetry-gpu/internal/base/pyfile"
	"github.com/otelgpu/opentelemetry-gpu/internal/files/tracefile"
)

// This file reads what with_stack adds to a trace: Python's functions and modules, and the flows that tie a backward
// pass to its forward pass.

// modulePrefix begins the name of an event such as "nn.Module: Linear_3".
const modulePrefix = "nn.Module: "

// functionName matches the name of an event such as "torch/nn/modules/linear.py(130): forward".
var functionName = regexp.MustCompile(`^(.+)\((\d{1,9})\): (.+)$`)

// installedFile matches a path that Kineto has not made relative, if it is that of a library.
var installedFile = regexp.MustCompile(`^.*/(?:site-packages|dist-packages|lib/python3[.\d]*)/(.+)$`)

// libraries has the packages and the parts of Python that commonly stand above a launch. A trace does not say what is
// installed, so any other file counts as the program's own.
var libraries = func() map[string]bool {
	all := map[string]bool{}
	for name := range strings.FieldsSeq(`
		accelerate apex bitsandbytes deepspeed diffusers einops flash_attn flashinfer lightning megatron numpy peft
		pytorch_lightning ray sglang timm torch torchaudio torchvision transformer_engine transformers triton trl vllm
		xformers asyncio concurrent contextlib.py functools.py importlib multiprocessing runpy.py threading.py`) {
		all[name] = true
	}
	return all
}()

// parseFunction returns what the name of an event says. That is the zero value for a built-in function.
func parseFunction(name string) tracefile.Function {
	module, isModule := strings.CutPrefix(name, modulePrefix)
	if isModule {
		return tracefile.Function{Module: module}
	}
	parts := functionName.FindStringSubmatch(name)
	if parts == nil {
		return tracefile.Function{}
	}
	line, _ := strconv.ParseUint(parts[2], 10, 32) // the pattern admits only numbers that fit
	frame := activity.Frame{File: pyfile.Plain(parts[1]), Line: uint32(line), Function: parts[3]}
	installed := installedFile.FindStringSubmatch(frame.File)
	switch {
	case installed != nil:
		frame.File = installed[1]
		frame.Library = true
	case path.IsAbs(frame.File) || strings.HasPrefix(frame.File, "../"):
		frame.File = path.Base(frame.File)
	default:
		first, _, _ := strings.Cut(frame.File, "/")
		isGenerated := strings.HasPrefix(first, "<frozen ") || strings.HasPrefix(first, "<eval_with_key")
		frame.Library = libraries[first] || isGenerated
	}
	return tracefile.Function{Frame: frame}
}

// function gives the sink an event of Python's, unless that is of a built-in function.
func (t *trace) function(e *event) error {
	to, known := t.processOfPython(e)
	if !known || !e.hasLength || bytes.HasPrefix(e.name, []byte("<built-in ")) {
		return nil
	}
	f, parsed := t.python[string(e.name)]
	if !parsed {
		if len(t.python) == maxTexts || t.python == nil {
			t.python = map[string]tracefile.Function{}
		}
		name := string(e.name[:min(len(e.name), maxText)])
		f = parseFunction(name)
		t.python[name] = f
	}
	if f == (tracefile.Function{}) {
		return nil
	}
	f.Thread = e.thread()
	f.Start = e.start
	f.End = e.end()
	return t.sink.Function(to, f)
}

// link gives the sink an end of a flow from a forward operator to its backward.
func (t *trace) link(e *event) error {
	to, known := t.processOfPython(e)
	if !known || !e.isLink {
		return nil
	}
	link := tracefile.Link{ID: e.id, Backward: e.phase == phaseFlowEnd, Thread: e.thread(), Time: e.start}
	return t.sink.Link(to, link)
}

// processOfPython returns the process of a sound event of this file's. Such events show no process by themselves.
func (t *trace) processOfPython(e *event) (p tracefile.Process, known bool) {
	switch {
	case t.own != nil || e.fault != nil || !e.hasStart:
		return 0, false
	case t.current == nil:
		return t.process, true
	case t.current.pid == e.pid:
		return t.current.process, true
	}
	h := t.hostsBy[hostKey{e.pid, t.section}]
	if h == nil {
		return 0, false
	}
	return h.process, true
}
