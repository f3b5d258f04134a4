package timeline

// The viewer's protocol is JSON text on a WebSocket at "ws", relative to the page.
// The server sends a Hello and a Status at once, and a Status at each interval in
// which it has changed. Each Question gets one Answer, in order. A page asks for a
// new frame and new panels when the status has another version.
//
// "export?from=TIME&to=TIME" downloads that stretch as a trace for Perfetto. If the
// page's own URL has "?token=", the page adds the same to those two URLs.
//
// A Time is a decimal string. Other times are numbers of nanoseconds. A list that
// is empty may be left out. All text is the traced program's, and never markup.

// A Question is what the page sends. It has exactly one field besides Seq.
type Question struct {
	Seq int64 `json:"seq"` // comes back in the answer

	View    *View   `json:"view,omitempty"`    // answered with Frame
	Panels  *View   `json:"panels,omitempty"`  // answered with Panels; the width is not used
	Details string  `json:"details,omitempty"` // an item's id; answered with Details
	Step    *Step   `json:"step,omitempty"`    // answered with Details, or with nothing if there is no such item
	Request uint64  `json:"request,omitempty"` // a request's id; answered with Request
	Capture *bool   `json:"capture,omitempty"` // answered with nothing; the status shows the effect
	Profile bool    `json:"profile,omitempty"` // asks for a profile window; answered like Capture
	Console *string `json:"console,omitempty"` // answered with Reply

	Matches *MatchQuery `json:"matches,omitempty"` // answered with Matches
	Flame   *FlameQuery `json:"flame,omitempty"`   // answered with Flame
}

// An Answer is what the server sends. It has at most one field besides Seq.
type Answer struct {
	Seq int64 `json:"seq,omitempty"` // absent from a Hello and a Status

	Hello   *Hello   `json:"hello,omitempty"`
	Status  *Status  `json:"status,omitempty"`
	Frame   *Frame   `json:"frame,omitempty"`
	Panels  *Panels  `json:"panels,omitempty"`
	Details *Details `json:"details,omitempty"`
	Request *Request `json:"request,omitempty"`
	Matches *Matches `json:"matches,omitempty"`
	Flame   *Flame   `json:"flame,omitempty"`
	Reply   string   `json:"reply,omitempty"`
	Error   string   `json:"error,omitempty"` // for the user to read
}

// Hello says what this source supports.
type Hello struct {
	Title    string `json:"title"` // the file or command; may be empty
	Live     bool   `json:"live"`  // false for files
	Capture  bool   `json:"capture"`
	Profile  bool   `json:"profile"`
	Console  bool   `json:"console"`
	Export   bool   `json:"export"`
	Interval int64  `json:"interval"` // milliseconds between updates
}

// Status describes the window as a whole.
type Status struct {
	Version uint64 `json:"version"` // changes with what the window holds

	// Start and End bound what it holds, and are "0" while that is nothing. The
	// end of a live window is the present.
	Start Time `json:"start"`
	End   Time `json:"end"`

	Activities int64 `json:"activities"` // device records held
	Runs       int64 `json:"runs"`       // runs of light mode, in the same way
	Evicted    int64 `json:"evicted"`    // device records and runs that made room for newer ones
	Dropped    int64 `json:"dropped"`    // records that never reached the window
	Bytes      int64 `json:"bytes"`
	Limit      int64 `json:"limit"`

	Capture string `json:"capture"`         // "on", "off", "mixed", or "" while no process runs
	Fault   string `json:"fault,omitempty"` // why the window takes no more

	// Level is "full" while a profile window is open, "light" while none is, and "" while no process runs in
	// light mode.
	Level string `json:"level,omitempty"`

	// Bypassed says that some process's work went past light mode's front library, and is missing.
	Bypassed bool `json:"bypassed,omitempty"`

	// Reading says that the files are still being read.
	Reading bool `json:"reading,omitempty"`

	// Warnings has a line for each thing that is wrong with the input, such as a file that is cut off.
	Warnings string `json:"warnings,omitempty"`
}

// A View is the page's viewport.
type View struct {
	// From and To are both "0" or absent for all that the window holds.
	From  Time `json:"from"`
	To    Time `json:"to"`
	Width int  `json:"width"` // pixels, from 1 to 8,192

	// Follow keeps the length, and moves the end to the window's.
	Follow bool `json:"follow,omitempty"`

	Filter

	Collapsed []uint64 `json:"collapsed,omitempty"` // groups that need no lanes or tracks
	AllTracks bool     `json:"allTracks,omitempty"` // not just the main ones

	List List `json:"list,omitzero"` // only the panels use it
}

// A List says which requests the panels list, of those that match the view's search.
type List struct {
	// Sort is "start", which is the default, "name", "reach", "gpu" or "queue". The greatest is first.
	Sort      string `json:"sort,omitempty"`
	Ascending bool   `json:"ascending,omitempty"`
	Page      int    `json:"page,omitempty"` // from zero; a page past the last gives the last

	// OnlyFailed lists the requests that have failed, from the whole window.
	OnlyFailed bool `json:"onlyFailed,omitempty"`

	// From and To take the place of the view's, unless both are "0" or absent. With All, the list covers the window.
	From Time `json:"from,omitempty"`
	To   Time `json:"to,omitempty"`
	All  bool `json:"all,omitempty"`
}

// A Filter says which items match: those that meet all that is set.
type Filter struct {
	// Search is looked for, in any case, in short and full names, and in the name and the worst
	// finding of the item's request. From 8 digits on, it is also looked for in trace ids.
	Search string `json:"search,omitempty"`

	// Request matches its own items, those of the spans nested in it, and those of the batches that served it.
	Request uint64 `json:"request,omitempty"`

	// OnlyWork leaves the scopes out of a step and out of a list of matches.
	OnlyWork bool `json:"onlyWork,omitempty"`
}

// A MatchQuery asks for the matches around an item. Without an item, it asks for the first ones.
type MatchQuery struct {
	Item string `json:"item,omitempty"`
	Filter
}

// Matches are some of the items that match a filter, in the order of their starts.
type Matches struct {
	Total    int     `json:"total"`              // in the whole window
	Position int     `json:"position,omitempty"` // of the item that was asked about, from 1, if it is a match
	Offset   int     `json:"offset"`             // the number of matches before the first row
	Rows     []Match `json:"rows,omitempty"`
}

// A Match is one item in a list.
type Match struct {
	Item   string `json:"id"`
	Name   string `json:"name"`
	Start  Time   `json:"start"`
	Length int64  `json:"length"`
}

// A Step finds an item by its place among the others, in the order of their starts.
type Step struct {
	// Item is the id to start from. Without one, the step starts from At.
	Item string `json:"item,omitempty"`
	At   Time   `json:"at,omitempty"`

	// Direction is 1 for the next and -1 for the previous. With 0 it is the item
	// nearest to At, as for a click on a merged block or a move to another lane.
	Direction int `json:"direction"`

	Lane  uint64 `json:"lane,omitempty"`  // zero for all lanes
	Depth *int   `json:"depth,omitempty"` // in a host lane; absent for all depths

	Filter // with one, only matches count, and the step wraps around
}

// A Frame is what a view shows. Its numeric times are relative to From.
type Frame struct {
	Version uint64 `json:"version"`
	From    Time   `json:"from"`
	To      Time   `json:"to"`

	Groups []Group  `json:"groups,omitempty"`
	Names  []string `json:"names"` // the first is ""

	Filtered bool  `json:"filtered,omitempty"` // the view has a filter, so blocks with no match are dimmed
	Matches  int64 `json:"matches,omitempty"`  // items in view that match it

	// Coarse says that blocks were merged further than the width asked for, and
	// Omitted how many lanes and tracks were left out, to keep to the limit on messages.
	Coarse  bool `json:"coarse,omitempty"`
	Omitted int  `json:"omitted,omitempty"`
}

// A Group is a process, or the machine's devices. Groups, lanes and tracks keep
// their ids and their order, and are there even if nothing of theirs is in view.
type Group struct {
	ID    uint64 `json:"id"`
	Name  string `json:"name"`
	Ended bool   `json:"ended,omitempty"`

	Lanes      []Lane  `json:"lanes,omitempty"` // the streams, then the threads
	Tracks     []Track `json:"tracks,omitempty"`
	MoreTracks int     `json:"moreTracks,omitempty"` // that AllTracks would add

	Off      [][2]int64 `json:"off,omitempty"`      // stretches in view with capture off
	Profiled [][2]int64 `json:"profiled,omitempty"` // profile windows in view
}

// A Lane is a thread of the program or a stream of a device.
type Lane struct {
	ID     uint64  `json:"id"`
	Name   string  `json:"name"`             // such as "worker (4711)" or "GPU 0 stream 7"
	Device bool    `json:"device,omitempty"` // a stream
	Held   bool    `json:"held,omitempty"`   // a stream's runs, whose lengths are held time
	Depths int     `json:"depths"`           // rows, at least 1
	Blocks []Block `json:"blocks,omitempty"` // by depth, then by start
}

// A Block is one item, or several that are too narrow to tell apart. It may reach
// past the frame, and may be narrower than a pixel.
type Block struct {
	Start  int64 `json:"s"`
	Length int64 `json:"l"`
	Depth  int   `json:"d,omitempty"`
	Count  int64 `json:"n"`

	// Busy is the sum of the items' lengths. Over Length, and at most 1, it is the busy share.
	// In a lane of runs it is held time.
	Busy int64 `json:"b"`

	// Request gives the colour: the request of the longest item, or zero for none.
	// Mixed says that there are items of others too.
	Request uint64 `json:"r,omitempty"`
	Mixed   bool   `json:"x,omitempty"`

	Match bool `json:"m,omitempty"` // one of the items matches the filter
	Open  bool `json:"o,omitempty"` // a scope that has not ended

	// Only a single item has these. Name is an index into the frame's names. Kind is
	// "kernel", "memcpy", "memset", "graph", "held time", "scope", "sample", "range" or "batch".
	Item string `json:"id,omitempty"`
	Name int    `json:"t,omitempty"`
	Kind string `json:"k,omitempty"`
}

// A Track is a device metric or a sampled counter.
type Track struct {
	ID   uint64 `json:"id"`
	Name string `json:"name"` // such as "GPU 0 hw.power"
	Unit string `json:"unit"` // UCUM; "1" is a share from 0 to 1. What adds up is shown as a rate, such as "By/s".

	// Points are in the order of time. The nearest one on each side of the frame
	// is among them, so that a line reaches the edges.
	Points []Point `json:"points,omitempty"`
}

// A Point is a sample, or several that are merged. A reading of a moment has no length.
type Point struct {
	Start  int64   `json:"s"`
	Length int64   `json:"l"`
	Min    float64 `json:"min"`
	Max    float64 `json:"max"`
	Mean   float64 `json:"v"`
}

// Details describe one item.
type Details struct {
	Item     string `json:"id"`
	Kind     string `json:"kind"`
	Name     string `json:"name"`
	FullName string `json:"fullName,omitempty"` // if it differs

	Group    uint64 `json:"group"`
	Process  string `json:"process"`
	Lane     uint64 `json:"lane"`
	LaneName string `json:"laneName"`
	Depth    int    `json:"depth,omitempty"`

	Start  Time  `json:"start"`
	Length int64 `json:"length"`
	Open   bool  `json:"open,omitempty"`

	Attributes []Field  `json:"attributes,omitempty"` // named as on spans
	Counters   []Field  `json:"counters,omitempty"`   // a kernel's exact ones
	Launches   []string `json:"launches,omitempty"`   // a run's, such as "48 × gemm"
	Launch     *Launch  `json:"launch,omitempty"`
	Request    *Request `json:"request,omitempty"`
}

// A Field is a named value, as text.
type Field struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	Unit  string `json:"unit,omitempty"`
}

// A Launch is the host call behind a record, or the first one of a run.
type Launch struct {
	Time   Time   `json:"time"`
	Wait   int64  `json:"wait"` // until the start on the device
	Thread string `json:"thread,omitempty"`
	Lane   uint64 `json:"lane,omitempty"` // the thread's, if it has one

	// Scope and ScopeName tell the innermost scope around the call, if the window holds that scope.
	Scope     string `json:"scope,omitempty"` // an item's id
	ScopeName string `json:"scopeName,omitempty"`
}

// A Request is a host span, a batch, or an outermost scope that has no span.
type Request struct {
	ID      uint64 `json:"id"`
	Name    string `json:"name"`
	Process string `json:"process"`

	// Key is for the page's address. It begins with the id and a dot, and differs for the same id in another run.
	Key string `json:"key"`

	// Finding is the kind of its worst finding, and Failed says that this is a failure.
	Finding string `json:"finding,omitempty"`
	Failed  bool   `json:"failed,omitempty"`

	// The rows of a list lack these two. Nested counts the spans of its trace that began within it, whose work its
	// figures include. There is a diagnosis for each process that worked for it, once the bridge has made one.
	Nested    int         `json:"nested,omitempty"`
	Diagnoses []Diagnosis `json:"diagnoses,omitempty"`

	TraceID string `json:"traceId,omitempty"`
	SpanID  string `json:"spanId,omitempty"`
	Sampled bool   `json:"sampled,omitempty"`
	Link    string `json:"link,omitempty"` // an http or https URL; only if it is sampled

	// Start and Host are those of the span, if a recording has it. Otherwise they
	// reach from its first scope to its last. Reach is from Start to the end of
	// that or of its GPU work, whichever is later.
	Start Time  `json:"start"`
	Host  int64 `json:"host"`
	Reach int64 `json:"reach"`
	Open  bool  `json:"open,omitempty"`

	// These figures include the whole work of the request batches that served the request.
	Activities int64 `json:"activities"`
	Busy       int64 `json:"busy"`              // at least one record ran
	QueueWait  int64 `json:"queueWait"`         // some was launched and none ran
	Partial    bool  `json:"partial,omitempty"` // some of its work was evicted

	Batches int64 `json:"batches,omitempty"` // that served it
	Share   int64 `json:"share,omitempty"`   // its part of their summed device time

	// These figures are of its runs, and none of them is in Activities, Busy or Share.
	Launches  int64 `json:"launches,omitempty"`
	Held      int64 `json:"held,omitempty"`      // at least one run held a stream
	HeldShare int64 `json:"heldShare,omitempty"` // its part of the batches' summed held time

	// These are the parts of its shares that belong to the phases of a language model's steps.
	Prefill PhaseShare `json:"prefill,omitzero"`
	Decode  PhaseShare `json:"decode,omitzero"`

	// A batch has a size, and lists up to 64 members by id, name, trace and link alone.
	Size    int       `json:"size,omitempty"`
	Members []Request `json:"members,omitempty"`
}

// A Diagnosis says where the time of a request went in one process, and why. All of it comes from the bridge.
type Diagnosis struct {
	// Request and Name are of the request that was diagnosed: the first span of the trace, for a later span.
	// Both are absent for what a process did outside any request.
	Request uint64 `json:"request,omitempty"`
	Name    string `json:"name,omitempty"`
	Process string `json:"process"`

	Total    int64     `json:"total"`
	Parts    []Part    `json:"parts,omitempty"`    // They add up to the total.
	Findings []Finding `json:"findings,omitempty"` // the worst first
	Behind   []Blocker `json:"behind,omitempty"`   // the longest wait first

	Light  bool `json:"light,omitempty"`  // its own work is held time
	Member bool `json:"member,omitempty"` // its own work is that of the batches that served it
	Final  bool `json:"final,omitempty"`  // the request has ended, and all its time is here
}

// A Part is one line of a request's account.
type Part struct {
	Key   string `json:"key"` // one word, such as "own" or "behind"
	Label string `json:"label"`
	Time  int64  `json:"time"`
}

// A Finding names one cause of lost time, or of a failure.
type Finding struct {
	Kind    string `json:"kind"` // a value of gpu.finding
	Message string `json:"message"`
	Advice  string `json:"advice"`
	Lost    int64  `json:"lost"`
	Failure bool   `json:"failure,omitempty"`
	Limit   bool   `json:"limit,omitempty"` // the GPU itself was the limit, so Lost is the time of its work
}

// A Blocker is a request that another one waited behind.
type Blocker struct {
	Request uint64 `json:"request,omitempty"` // absent for work of no request, or of one that the window lacks
	Name    string `json:"name"`
	Time    int64  `json:"time"`
}

// A PhaseShare is what the batches did for a request in one phase.
type PhaseShare struct {
	Tokens    int64 `json:"tokens"`
	Share     int64 `json:"share"`
	HeldShare int64 `json:"heldShare"`
}

// Panels are the lists beside the timeline.
type Panels struct {
	Version uint64 `json:"version"`

	Requests RequestList `json:"requests"`

	Kernels    []Kernel `json:"kernels,omitempty"` // those in view, by their time in view
	KernelTime int64    `json:"kernelTime"`        // of all in view, listed or not

	Logs   []Log  `json:"logs,omitempty"` // the last ones of the window, oldest first; the search filters them
	Losses []Loss `json:"losses,omitempty"`

	// Outside has the findings that belong to no request, by process, since the start.
	Outside []Diagnosis `json:"outside,omitempty"`

	// Ranks is absent until there has been a collective.
	Ranks *Ranks `json:"ranks,omitempty"`
}

// Ranks compares the ranks of distributed jobs since the start, whatever the view.
type Ranks struct {
	Findings []Finding `json:"findings,omitempty"` // of the stragglers, the worst first
	Rows     []Rank    `json:"rows"`               // of all ranks, or of the latest if there are too many
	Total    int       `json:"total"`              // the number of ranks
	Jobs     int       `json:"jobs"`
	Notes    []string  `json:"notes,omitempty"` // say what was compared
}

// A Rank is a part of what package ranks says of one.
type Rank struct {
	Name        string `json:"name"`
	Job         int    `json:"job,omitempty"`
	Compute     int64  `json:"compute"`
	Overlapped  int64  `json:"overlapped"`
	Exposed     int64  `json:"exposed"`
	Steps       int64  `json:"steps"`
	LatePerStep int64  `json:"latePerStep"`
	Straggler   bool   `json:"straggler,omitempty"`
}

// A RequestList is one page of the requests that a [List] asks for. It leaves out the request batches themselves.
type RequestList struct {
	Rows   []Request `json:"rows,omitempty"`
	Page   int       `json:"page"`
	Offset int       `json:"offset"` // the number of requests on earlier pages
	Sorted int       `json:"sorted"` // the number of requests on all pages

	// Total counts the requests in the list's time that match its filters. Failed counts those that have failed in
	// the whole window.
	Total  int `json:"total"`
	Failed int `json:"failed,omitempty"`

	// OnlyLongest says that there were too many requests to measure for this order, so only the longest are listed.
	OnlyLongest bool `json:"onlyLongest,omitempty"`
}

// A Kernel sums the records of one name.
type Kernel struct {
	Name    string `json:"name"`
	Count   int64  `json:"count"`
	Time    int64  `json:"time"` // only what lies inside the view
	Mean    int64  `json:"mean"` // of their whole lengths
	Longest int64  `json:"longest"`
	Item    string `json:"id"` // the longest
}

// A FlameQuery asks for the flame graph of the work in a view. If the view's filter has a request, the graph has all
// the work of that request instead, with its share of each request batch. The search marks boxes.
type FlameQuery struct {
	View

	// By is "layer", which is the default, "own" for the program's own code, or "code" for all code.
	By string `json:"by,omitempty"`

	// Zoom is the id of the box that fills the width. If there is no such box, the root does.
	Zoom string `json:"zoom,omitempty"`

	// Held asks for held time where there is device time too.
	Held bool `json:"held,omitempty"`
}

// A Flame is a flame graph, either of device time or of held time.
type Flame struct {
	DeviceTime int64 `json:"deviceTime"`
	HeldTime   int64 `json:"heldTime"`
	Held       bool  `json:"held,omitempty"` // the boxes are of held time

	MatchedTime int64 `json:"matchedTime,omitempty"` // in the whole graph, below a box that matches the search
	HasStacks   bool  `json:"hasStacks,omitempty"`

	// Boxes has each box before those below it. The first ones lead from the root to the one with the index Zoomed.
	Boxes  []FlameBox `json:"boxes,omitempty"`
	Zoomed int        `json:"zoomed,omitempty"`
}

// A FlameBox is all the work that has one path.
type FlameBox struct {
	// ID is the same for the same path in any graph. It is empty for the box that merges those too narrow to show.
	ID string `json:"id"`

	Kind  string `json:"kind"` // a calltree.Kind; empty for the root
	Name  string `json:"name"`
	Place string `json:"place,omitempty"` // of code, such as "model.py:12"

	Depth int   `json:"depth"`
	Start int64 `json:"start"` // the time of the boxes to its left
	Time  int64 `json:"time"`
	Count int64 `json:"count,omitempty"` // of its device records, shared with others or not
	Match bool  `json:"match,omitempty"`
}

// A Log is a line that the program logged.
type Log struct {
	Time    Time   `json:"time"`
	Process string `json:"process"`
	Thread  string `json:"thread,omitempty"`
	Text    string `json:"text"`
	Request uint64 `json:"request,omitempty"`
}

// A Loss counts something since the start that is missing, such as "records dropped" for "ring_full".
type Loss struct {
	What   string `json:"what"`
	Reason string `json:"reason"`
	Count  int64  `json:"count"`

	// Shown says that the work is on the page all the same, and lacks only its request or its export.
	Shown bool `json:"shown,omitempty"`
}
