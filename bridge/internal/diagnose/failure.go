package diagnose

import (
	"fmt"
	"strings"

	"github.com/otelgpu/opentelemetry-gpu/bridge/internal/work"
	"github.com/otelgpu/opentelemetry-gpu/semconv"
)

// kernelsInSentence is how many kernels the sentence about a fault names.
const kernelsInSentence = 3

// The evidence of both rules counts the requests that failed. Each cause is the description of a failure, and has
// as its time the number of requests too, so that the most frequent comes first. Package failure finds them.
var (
	outOfMemoryRule = &rule{
		kind:    semconv.FindingOutOfMemory,
		rank:    rankFailure,
		message: outOfMemoryMessage,
		advice: func(*Finding) string {
			return "Use smaller batches or inputs, or fewer requests at once, " +
				"and check what else holds the device's memory."
		},
	}
	deviceFaultRule = &rule{
		kind:    semconv.FindingDeviceFault,
		rank:    rankFailure,
		message: deviceFaultMessage,
		advice: func(*Finding) string {
			return "Restart the process, whose context stays dead; to find the kernel, " +
				"repeat the request that faulted with CUDA_LAUNCH_BLOCKING=1 or under compute-sanitizer."
		},
	}
)

// FindingOfFailure returns the finding of a request that has failed in a trace, which may be zero.
func FindingOfFailure(failure *work.Failure, trace [16]byte) Finding {
	f := Finding{Kind: semconv.FindingDeviceFault}
	description := describeFault(failure)
	if failure.Type == semconv.ErrorOutOfMemory {
		f.Kind = semconv.FindingOutOfMemory
		description = describeAllocation(failure)
	}
	f.Evidence.AddCause(Cause{Name: description, Count: 1, Time: 1})
	if failure.Type != semconv.ErrorContextLost {
		f.Evidence.Count = 1
		f.blame(Blame{Trace: trace})
		return f
	}
	f.Evidence.Victims = 1
	for _, suspect := range failure.Suspects {
		f.blame(Blame{Trace: suspect.Span.TraceID})
	}
	return f
}

func describeAllocation(failure *work.Failure) string {
	text := "an allocation"
	if failure.Bytes > 0 {
		text += " of " + bytesText(failure.Bytes)
	}
	text += " failed with " + errorText(failure)
	free := bytesText(failure.Free)
	conclusion := ", so the allocator had"
	if failure.FreeIsEstimate {
		free = "about " + free
		conclusion = ", so the allocator probably had"
	}
	if failure.Total > 0 {
		text += fmt.Sprintf(" while %s of %s were free", free, bytesText(failure.Total))
	}
	if failure.Bytes > 0 && failure.Bytes < failure.Free {
		text += conclusion + " a limit of its own or found no piece that was large enough"
	}
	if failure.Bytes == 0 && failure.Free > failure.Total/2 {
		text += ", so it was probably a very large one"
	}
	return text
}

// describeFault gives the same text for all the requests that one fault has failed.
func describeFault(failure *work.Failure) string {
	text := failure.Error
	for _, code := range failure.Xids {
		text += fmt.Sprintf(" (Xid %d)", code)
	}
	if len(failure.Kernels) > 0 {
		text += ", with " + kernelsText(failure.Kernels) + " in flight"
	}
	if len(failure.Suspects) > 1 {
		text += fmt.Sprintf("; any of %d requests may have caused it", len(failure.Suspects))
	}
	return text
}

func errorText(failure *work.Failure) string {
	if failure.Call == "" {
		return failure.Error
	}
	return failure.Error + " in " + failure.Call
}

func kernelsText(names []string) string {
	last := len(names) - 1
	switch {
	case last == 0:
		return names[0]
	case last < kernelsInSentence:
		return strings.Join(names[:last], ", ") + " and " + names[last]
	default:
		more := countText(int64(len(names)-kernelsInSentence), "other kernel", "other kernels")
		return strings.Join(names[:kernelsInSentence], ", ") + " and " + more
	}
}

// chiefFailure returns the description of the most frequent failure.
func chiefFailure(f *Finding) string {
	if len(f.Evidence.Causes) == 0 {
		return "no more is known"
	}
	return f.Evidence.Causes[0].Name
}

func outOfMemoryMessage(f *Finding) string {
	if f.Evidence.Count > 1 {
		times := countText(f.Evidence.Count, "time", "times")
		return "Out of memory " + times + "; for example, " + chiefFailure(f) + "."
	}
	return "Out of memory: " + chiefFailure(f) + "."
}

func deviceFaultMessage(f *Finding) string {
	switch {
	case f.Evidence.Count == 0 && f.Evidence.Victims == 0: // as for a request batch
		return "The context has died of a fault: " + chiefFailure(f) + "."
	case f.Evidence.Count == 0:
		return "The context was already dead, since other work had faulted: " + chiefFailure(f) + "."
	case f.Evidence.Victims == 0:
		return "A kernel faulted: " + chiefFailure(f) + "."
	default:
		victims := countText(f.Evidence.Victims, "other request", "other requests")
		return "A kernel faulted: " + chiefFailure(f) + "; " + victims + " then failed on the dead context."
	}
}
