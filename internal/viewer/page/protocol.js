// The types of the messages. Package timeline defines and documents them.

/**
 * @typedef {{search?: string, request?: number}} Filter
 * @typedef {Filter & {from: string, to: string, width: number, follow?: boolean, collapsed?: number[], allTracks?: boolean}} View
 * @typedef {Filter & {item?: string, at?: string, direction: number, lane?: number, depth?: number}} Step
 * @typedef {{view?: View, panels?: View, details?: string, step?: Step, request?: number, capture?: boolean, console?: string}} Question
 * @typedef {{seq?: number, hello?: Hello, status?: Status, frame?: Frame, panels?: Panels, details?: Details,
 *   request?: Request, reply?: string, error?: string}} Answer
 *
 * @typedef {{title: string, live: boolean, capture: boolean, console: boolean, export: boolean, interval: number}} Hello
 * @typedef {{version: number, start: string, end: string, activities: number, evicted: number, dropped: number,
 *   bytes: number, limit: number, capture: string, fault?: string}} Status
 *
 * @typedef {{version: number, from: string, to: string, groups?: Group[], names: string[], filtered?: boolean,
 *   matches?: number, coarse?: boolean, omitted?: number}} Frame
 * @typedef {{id: number, name: string, ended?: boolean, lanes?: Lane[], tracks?: Track[], moreTracks?: number,
 *   off?: [number, number][]}} Group
 * @typedef {{id: number, name: string, device?: boolean, depths: number, blocks?: Block[]}} Lane
 * @typedef {{s: number, l: number, d?: number, n: number, b: number, r?: number, x?: boolean, m?: boolean, o?: boolean,
 *   id?: string, t?: number, k?: string}} Block
 * @typedef {{id: number, name: string, unit: string, points?: Point[]}} Track
 * @typedef {{s: number, l: number, min: number, max: number, v: number}} Point
 *
 * @typedef {{id: string, kind: string, name: string, fullName?: string, group: number, process: string, lane: number,
 *   laneName: string, depth?: number, start: string, length: number, open?: boolean, attributes?: Field[],
 *   counters?: Field[], launch?: Launch, request?: Request}} Details
 * @typedef {{key: string, value: string, unit?: string}} Field
 * @typedef {{time: string, wait: number, thread?: string, lane?: number, scope?: string, scopeName?: string}} Launch
 * @typedef {{id: number, name: string, process: string, traceId?: string, spanId?: string, sampled?: boolean, link?: string,
 *   start: string, host: number, reach: number, open?: boolean, activities: number, busy: number, queueWait: number,
 *   partial?: boolean, batches?: number, share?: number, size?: number, members?: Request[]}} Request
 *
 * @typedef {{version: number, recent?: Request[], slowest?: Request[], kernels?: Kernel[], kernelTime: number,
 *   logs?: Log[], losses?: Loss[]}} Panels
 * @typedef {{name: string, count: number, time: number, longest: number, id: string}} Kernel
 * @typedef {{time: string, process: string, thread?: string, text: string, request?: number}} Log
 * @typedef {{what: string, reason: string, count: number}} Loss
 */

export {};
