// The types of the messages. protocol.go in package timeline defines them, and explains each field.
//
// A Time is Unix time in nanoseconds as a decimal string, because a number could not hold it exactly.
// Times that are numbers are lengths, or count from the start of the frame.

/** @typedef {string} Time */

/**
 * What the page sends. It has exactly one of these.
 * @typedef {object} Question
 * @property {View} [view]
 * @property {View} [panels]
 * @property {string} [details]
 * @property {Step} [step]
 * @property {number} [request]
 * @property {boolean} [capture]
 * @property {boolean} [profile]
 * @property {string} [console]
 * @property {MatchQuery} [matches]
 * @property {FlameQuery} [flame]
 */

/**
 * What the server sends. It has at most one of these besides seq.
 * @typedef {object} Answer
 * @property {number} [seq]
 * @property {Hello} [hello]
 * @property {Status} [status]
 * @property {Frame} [frame]
 * @property {Panels} [panels]
 * @property {Details} [details]
 * @property {Request} [request]
 * @property {Matches} [matches]
 * @property {Flame} [flame]
 * @property {string} [reply]
 * @property {string} [error]
 */

/** @typedef {View & {by?: string, zoom?: string, held?: boolean}} FlameQuery */

/**
 * A flame graph.
 * @typedef {object} Flame
 * @property {number} deviceTime
 * @property {number} heldTime
 * @property {boolean} [held]
 * @property {number} [matchedTime]
 * @property {boolean} [hasStacks]
 * @property {FlameBox[]} [boxes]
 * @property {number} [zoomed]
 */

/**
 * All the work that has one path.
 * @typedef {object} FlameBox
 * @property {string} id
 * @property {string} kind
 * @property {string} name
 * @property {string} [place]
 * @property {number} depth
 * @property {number} start
 * @property {number} time
 * @property {number} [count]
 * @property {boolean} [match]
 */

/**
 * What the server supports.
 * @typedef {object} Hello
 * @property {string} title
 * @property {boolean} live
 * @property {boolean} capture
 * @property {boolean} profile
 * @property {boolean} console
 * @property {boolean} export
 * @property {number} interval
 */

/**
 * The server's window as a whole.
 * @typedef {object} Status
 * @property {number} version
 * @property {Time} start
 * @property {Time} end
 * @property {number} activities
 * @property {number} runs
 * @property {number} evicted
 * @property {number} dropped
 * @property {number} bytes
 * @property {number} limit
 * @property {string} capture
 * @property {string} [fault]
 * @property {string} [level]
 * @property {boolean} [bypassed]
 * @property {boolean} [reading]
 * @property {string} [warnings]
 */

/**
 * The stretch of time to show, and how.
 * @typedef {object} View
 * @property {Time} from
 * @property {Time} to
 * @property {number} width
 * @property {boolean} [follow]
 * @property {string} [search]
 * @property {number} [request]
 * @property {number[]} [collapsed]
 * @property {boolean} [allTracks]
 * @property {List} [list]
 */

/**
 * Which requests the panels list, and in what order.
 * @typedef {object} List
 * @property {string} [sort]
 * @property {boolean} [ascending]
 * @property {number} [page]
 * @property {boolean} [onlyFailed]
 * @property {Time} [from]
 * @property {Time} [to]
 * @property {boolean} [all]
 */

/**
 * A question for the matches around an item.
 * @typedef {object} MatchQuery
 * @property {string} [item]
 * @property {string} [search]
 * @property {number} [request]
 * @property {boolean} [onlyWork]
 */

/**
 * Some of the items that match a filter.
 * @typedef {object} Matches
 * @property {number} total
 * @property {number} [position]
 * @property {number} offset
 * @property {Match[]} [rows]
 */

/**
 * A move from one item, or from a time, to another item.
 * @typedef {object} Step
 * @property {string} [item]
 * @property {Time} [at]
 * @property {number} direction
 * @property {number} [lane]
 * @property {number} [depth]
 * @property {string} [search]
 * @property {number} [request]
 * @property {boolean} [onlyWork]
 */

/**
 * What a view shows.
 * @typedef {object} Frame
 * @property {number} version
 * @property {Time} from
 * @property {Time} to
 * @property {Group[]} [groups]
 * @property {string[]} names
 * @property {boolean} [filtered]
 * @property {number} [matches]
 * @property {boolean} [coarse]
 * @property {number} [omitted]
 */

/**
 * A process, or the machine's devices.
 * @typedef {object} Group
 * @property {number} id
 * @property {string} name
 * @property {boolean} [ended]
 * @property {Lane[]} [lanes]
 * @property {Track[]} [tracks]
 * @property {number} [moreTracks]
 * @property {[number, number][]} [off] the stretches with capture off
 * @property {[number, number][]} [profiled] the profile windows
 */

/**
 * A thread or a stream.
 * @typedef {object} Lane
 * @property {number} id
 * @property {string} name
 * @property {boolean} [device]
 * @property {boolean} [held] whether it has runs, whose lengths are held time
 * @property {number} depths
 * @property {Block[]} [blocks]
 */

/**
 * One item, or several that are merged. The keys are short because a frame has thousands of blocks.
 * @typedef {object} Block
 * @property {number} s the start
 * @property {number} l the length
 * @property {number} [d] the depth
 * @property {number} n the number of items
 * @property {number} b the busy time
 * @property {number} [r] the request
 * @property {boolean} [x] whether the items are of several requests
 * @property {boolean} [m] whether an item matches the filter
 * @property {boolean} [o] whether it is an open scope
 * @property {string} [id] the id of a single item
 * @property {number} [t] the index of its name in the frame's names
 * @property {string} [k] its kind
 */

/**
 * A device metric or a sampled counter.
 * @typedef {object} Track
 * @property {number} id
 * @property {string} name
 * @property {string} unit
 * @property {Point[]} [points]
 */

/**
 * One counter sample, or several that are merged.
 * @typedef {object} Point
 * @property {number} s the start
 * @property {number} l the length
 * @property {number} min
 * @property {number} max
 * @property {number} v the mean
 */

/**
 * The description of one item.
 * @typedef {object} Details
 * @property {string} id
 * @property {string} kind
 * @property {string} name
 * @property {string} [fullName]
 * @property {number} group
 * @property {string} process
 * @property {number} lane
 * @property {string} laneName
 * @property {number} [depth]
 * @property {Time} start
 * @property {number} length
 * @property {boolean} [open]
 * @property {Field[]} [attributes]
 * @property {Field[]} [counters]
 * @property {string[]} [launches]
 * @property {Launch} [launch]
 * @property {Request} [request]
 */

/**
 * The call behind a device record.
 * @typedef {object} Launch
 * @property {Time} time
 * @property {number} wait
 * @property {string} [thread]
 * @property {number} [lane]
 * @property {string} [scope]
 * @property {string} [scopeName]
 */

/**
 * A span of the program, a request batch, or an outermost scope with no span.
 * @typedef {object} Request
 * @property {number} id
 * @property {string} name
 * @property {string} process
 * @property {string} key
 * @property {string} [finding]
 * @property {boolean} [failed]
 * @property {number} [nested]
 * @property {Diagnosis[]} [diagnoses]
 * @property {string} [traceId]
 * @property {string} [spanId]
 * @property {boolean} [sampled]
 * @property {string} [link]
 * @property {Time} start
 * @property {number} host
 * @property {number} reach
 * @property {boolean} [open]
 * @property {number} activities
 * @property {number} busy
 * @property {number} queueWait
 * @property {boolean} [partial]
 * @property {number} [batches]
 * @property {number} [share]
 * @property {number} [launches]
 * @property {number} [held]
 * @property {number} [heldShare]
 * @property {PhaseShare} [prefill]
 * @property {PhaseShare} [decode]
 * @property {number} [size]
 * @property {Request[]} [members]
 */

/**
 * Where the time of a request went in one process, and why.
 * @typedef {object} Diagnosis
 * @property {number} [request]
 * @property {string} [name]
 * @property {string} process
 * @property {number} total
 * @property {Part[]} [parts]
 * @property {Finding[]} [findings]
 * @property {Blocker[]} [behind]
 * @property {boolean} [light]
 * @property {boolean} [member]
 * @property {boolean} [final]
 */

/**
 * One cause of lost time, or of a failure.
 * @typedef {object} Finding
 * @property {string} kind
 * @property {string} message
 * @property {string} advice
 * @property {number} lost
 * @property {boolean} [failure]
 * @property {boolean} [limit]
 */

/**
 * What the batches did for a request in one phase.
 * @typedef {object} PhaseShare
 * @property {number} tokens
 * @property {number} share
 * @property {number} heldShare
 */

/**
 * The lists beside the timeline.
 * @typedef {object} Panels
 * @property {number} version
 * @property {RequestList} requests
 * @property {Kernel[]} [kernels]
 * @property {number} kernelTime
 * @property {Log[]} [logs]
 * @property {Loss[]} [losses]
 * @property {Diagnosis[]} [outside]
 * @property {Ranks} [ranks]
 */

/**
 * The comparison of the ranks of distributed jobs, since the start.
 * @typedef {object} Ranks
 * @property {Finding[]} [findings]
 * @property {Rank[]} rows
 * @property {number} total
 * @property {number} jobs
 * @property {string[]} [notes]
 */

/**
 * @typedef {object} Rank
 * @property {string} name
 * @property {number} [job]
 * @property {number} compute
 * @property {number} overlapped
 * @property {number} exposed
 * @property {number} steps
 * @property {number} latePerStep
 * @property {boolean} [straggler]
 */

/**
 * One page of the list of requests.
 * @typedef {object} RequestList
 * @property {Request[]} [rows]
 * @property {number} page
 * @property {number} offset
 * @property {number} sorted
 * @property {number} total
 * @property {number} [failed]
 * @property {boolean} [onlyLongest]
 */

/** @typedef {{key: string, value: string, unit?: string}} Field */
/** @typedef {{name: string, count: number, time: number, mean: number, longest: number, id: string}} Kernel */
/** @typedef {{time: Time, process: string, thread?: string, text: string, request?: number}} Log */
/** @typedef {{what: string, reason: string, count: number, shown?: boolean}} Loss */
/** @typedef {{id: string, name: string, start: Time, length: number}} Match */
/** @typedef {{key: string, label: string, time: number}} Part */
/** @typedef {{request?: number, name: string, time: number}} Blocker */

export {};
