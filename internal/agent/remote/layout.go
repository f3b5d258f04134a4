package remote

import "encoding/binary"

// This file has the layout of the events that inject/src/events.c writes. The numbers never change, since a running
// process keeps its library when the reader is upgraded.

// order is the byte order of the events, whose writer is on the same machine.
var order = binary.NativeEndian

// The types of event. Each comment says what the event's id and body are.
const (
	eventBegin    = iota + 1 // a scope's id, and its description
	eventEnd                 // a scope's id
	eventMembers             // a batch scope's id, and some of its members; it comes before the scope begins
	eventLog                 // a scope's id or zero, and a text
	eventThread              // no id, and the thread's name
	eventAssume              // the scope of the thread's launches that have none, or zero to end that
	eventSwitch              // one if capture has been switched on, and zero if off
	eventResource            // no id, and key=value
	eventSets                // a scope's id, and a part of its attribute sets; it comes before the scope begins
	eventExit                // no id; the process has begun to exit, and its launches are no longer recorded
)

// The types of event that only light mode has.
const (
	eventRun    = 11 // a scope's id or zero, and the run's times and tallies; the time is that of its first launch
	eventSymbol = 12 // the number by which tallies name a kernel, and its symbol
	eventDevice = 13 // CUDA's ordinal, and the device's description
	eventLaunch = 14 // a scope's id or zero, and the correlation id of a launch in a profile window
	eventLevel  = 15 // an activity.Level, and how long the program was held to reach it
)

// eventStep has a scope's id or zero, and what a trainer reports of a step.
const eventStep = 16

// eventCall has a scope's id or zero, and a host call. Its time is the call's start.
const eventCall = 17

// eventFailure has a scope's id or zero, and an error that may have failed a request.
const eventFailure = 18

// The types of event for stacks. Package pystack says what they mean.
const (
	eventFolders = 19 // no id, and paths that each end in NUL
	eventCode    = 20 // a key, and a code object
	eventFrames  = 21 // a key, and frames, innermost first
	eventLayer   = 22 // a key, and a layer's name
	eventPlace   = 23 // the id of a target, and its place
	eventClone   = 24 // the id of a graph's node, and as a uint64 that of the node that it is a copy of
)

// The types of event for collectives.
const (
	eventCollective = 25 // the id of the scope that launches it, and a collective
	eventProgress   = 26 // the same for a communicator's latest collective, and the communicator's state
	eventBacklog    = 27 // no id, the time of a graph, and periods
)

// What the library counts in the header of the ring of events, in place of writing an event.
const (
	countUnannounced = 64 // scopes that ended before the ring had room for their beginning
	countRefused     = 65 // scopes that sampled mode did not admit
	countLent        = 66 // times that another profiler took CUPTI
	countNoRoom      = 67 // scopes that were not opened, because too many were open
	countLostRuns    = 68 // launches of the runs that found the ring full
	countBypassed    = 69 // times that the front library was bypassed, or met a launch function that it does not know
	countNoWindow    = 70 // profile windows that were refused or given up
)

// The offsets in the head of each event.
const (
	headType   = 0  // uint32
	headThread = 4  // uint32
	headID     = 8  // uint64
	headTime   = 16 // int64, on the process's monotonic clock
	headSize   = 24
)

// The offsets in a span context, as scopes and members have it.
const (
	contextTraceID = 0  // 16 bytes
	contextSpanID  = 16 // 8 bytes
	contextFlags   = 24 // one byte
)

// The flags of a span context.
const (
	flagSampled     = 1 // the span is sampled
	flagInferred    = 2 // the span was inferred, and not entered by the program
	flagNamedBySpan = 4 // the scope's text is its span's name, and not an operation that the program chose
)

// The offsets in the body of eventBegin.
const (
	beginParent      = 0  // uint64, the id of the enclosing scope
	beginContext     = 8  // a span context
	beginKind        = 33 // one byte, an activity.ScopeKind
	beginMemberCount = 34 // uint16
	beginText        = 36 // the name, a NUL, and the trace state
)

// The offsets in each member of eventMembers, which begins with a span context.
const (
	memberFlags  = 24 // uint32, the flags of the span context and those below
	memberSet    = 28 // uint32, the number of its attribute set or zero
	memberWeight = 32 // float64
	memberSize   = 40
)

// The further flags of a member.
const (
	flagPrefill = 1 << 4 // its phase is prefill
	flagDecode  = 1 << 5 // its phase is decode
	tokensShift = 8      // the bits from here up are the number of its tokens
)

// The offsets in the body of eventSets.
const (
	setsOffset = 0 // uint64, where in the sets' whole text this part belongs
	setsText   = 8
)

// The offsets in the body of eventRun.
const (
	runStart   = 0  // int64, on the process's monotonic clock
	runEnd     = 8  // int64
	runStream  = 16 // uint64
	runDevice  = 24 // uint32
	runFlags   = 28 // uint32
	runTallies = 32

	flagUntimed = 1 // the run's events could not be had or read
)

// The offsets in each tally of eventRun.
const (
	tallyKind  = 0 // one byte, an activity.Kind
	tallyCopy  = 1 // one byte, an activity.Direction and an activity.HostMemory
	tallyName  = 2 // uint16, the number of a kernel's symbol or zero
	tallyCount = 4 // uint32
	tallyBytes = 8 // uint64
	tallySize  = 16

	directionMask   = 0x0f // the bits of tallyCopy that are the direction
	hostMemoryShift = 4    // the bits from here up are the host memory
)

// The offsets in the body of eventDevice.
const (
	deviceUUID         = 0  // 16 bytes
	deviceInstanceUUID = 16 // 16 bytes, those of the MIG instance or else the same again
	deviceModel        = 32 // the model's name
)

// The offsets in the body of eventLaunch.
const (
	launchCorrelation = 0 // uint64, the window's number above CUPTI's id
	launchFlags       = 8 // uint32
	launchSize        = 12

	flagMany = 1 // any number of records may follow the launch
)

// The offsets in the body of eventLevel.
const (
	levelPause = 0 // int64, in nanoseconds
	levelSize  = 8
)

// The offsets in the body of eventStep.
const (
	stepNumber   = 0  // uint64
	stepFlags    = 8  // uint64
	stepDuration = 16 // int64, in nanoseconds
	stepParts    = 24 // an int64 for each activity.StepPart
	stepPartSize = 8
	stepSize     = 64

	flagSkipped  = 1 // a gradient scaler left out an optimizer's step
	flagMistaken = 2 // the scope was not the step or the forward pass that it was opened for
)

// The offsets in the body of eventCall.
const (
	callEnd   = 0  // int64, on the process's monotonic clock
	callBytes = 8  // uint64
	callKind  = 16 // uint32, an activity.CallKind
	callText  = 20 // the name, a NUL, and the name of the error if there was one
)

// The offsets in the body of eventFailure.
const (
	failureBytes  = 0  // uint64
	failureFree   = 8  // uint64
	failureTotal  = 16 // uint64
	failureDevice = 24 // uint32, CUDA's ordinal
	failureKind   = 28 // uint16, an activity.FailureKind
	failureFlags  = 30 // uint16
	failureText   = 32 // the name of the error, a NUL, and the name of the call if that is known

	flagFinal     = 1 // the program's allocator has given up
	flagHasDevice = 2 // the device is known
)

// The offsets in the bodies of eventCollective and eventProgress.
const (
	collectiveCommunicator = 0  // uint64
	collectiveSequence     = 8  // uint64
	collectiveBytes        = 16 // uint64
	collectiveRank         = 24 // uint32
	collectiveRanks        = 28 // uint32
	collectiveOperation    = 32 // uint32, an index of operations
	collectiveSize         = 40

	progressFlags    = 36 // uint32
	progressReturned = 40 // int64
	progressEntered  = 48 // uint64
	progressSize     = 56

	flagCounted = 1 // the communicator's collectives have sequence numbers
	flagClosed  = 2 // it has been destroyed or aborted
)

// The offsets in the body of eventBacklog.
const (
	backlogGraph   = 0 // int64
	backlogPeriods = 8
)

// The offsets in each of those periods.
const (
	periodFrom  = 0 // int64
	periodUntil = 8 // int64
	periodSize  = 16
)

// The offsets in the body of eventCode.
const (
	codeFirstLine     = 0  // uint32
	codeVersion       = 4  // uint16, the minor version of Python
	codeFunctionWidth = 6  // one byte, the bytes of each character of the function's name
	codeFileWidth     = 7  // one byte
	codeFunctionSize  = 8  // uint16, in bytes
	codeFileSize      = 10 // uint16
	codeData          = 12 // the function's name, the file's name, and the line table
)

// The offsets in each frame of eventFrames.
const (
	frameCode   = 0 // uint64, the key of its code
	frameOffset = 8 // uint32, of its instruction
	frameSize   = 12
)

// The offsets in the body of eventPlace.
const (
	placeFrames  = 0  // uint64, a key or zero
	placeEarlier = 8  // uint64, the key of other frames or zero
	placeLayer   = 16 // uint64, a key or zero
	placeFlags   = 24 // uint32
	placeTarget  = 28 // uint32
	placeSize    = 32

	flagBackward = 1 // the thread runs a backward pass
	flagBetween  = 2 // the place is only known to lie between the two sets of frames
)

// The targets of eventPlace. Each comment says what the event's id is.
const (
	targetLaunch   = iota + 1 // a correlation id
	targetWait                // the correlation id of a call that launches nothing
	targetNode                // the id of a graph's node
	targetHostCall            // the start of an eventCall, and by exclusive or its thread from hostCallShift up

	hostCallShift = 40
)
