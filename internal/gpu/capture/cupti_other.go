//go:build !cgo || !linux || !(amd64 || arm64)

package capture

import "github.com/otelgpu/opentelemetry-gpu/internal/gpu/dl"

// Load fails in this build, so the rest is never reached.
func Load(string) (Library, error) { return Library{}, dl.Supported() }

func LoadNVPerf()                                      { panic(dl.Supported()) }
func OpenBuffers([]byte, int, int, func() int64) int32 { panic(dl.Supported()) }
func CheckForFaults()                                  { panic(dl.Supported()) }
func CloseBuffers()                                    { panic(dl.Supported()) }
func SelectAPIs(uint32, *APISet) int32                 { panic(dl.Supported()) }
func Begin(bool, bool, bool) int32                     { panic(dl.Supported()) }
func Switch(bool) int32                                { panic(dl.Supported()) }
func Unhook()                                          { panic(dl.Supported()) }
func DrainBuffers() int32                              { panic(dl.Supported()) }
func WholeGraphs() bool                                { panic(dl.Supported()) }
func End(bool)                                         { panic(dl.Supported()) }
func Push(uint64) int32                                { panic(dl.Supported()) }
func Pop() int32                                       { panic(dl.Supported()) }
func CallbackAddress() uintptr                         { panic(dl.Supported()) }
func CountersAddress() uintptr                         { panic(dl.Supported()) }
func OpenCounters(string, uintptr)                     { panic(dl.Supported()) }
func CloseCounters()                                   { panic(dl.Supported()) }
func SettleCounters() bool                             { panic(dl.Supported()) }
func FollowGoroutines() error                          { return goroutinesUnsupported(dl.Supported().Error()) }
func GoroutineScopeAddress() uintptr                   { panic(dl.Supported()) }
func FollowGoroutineStacks() error                     { panic(dl.Supported()) }
func GoroutineStack(uint32) []uintptr                  { panic(dl.Supported()) }
func WantScopeNotes(bool, bool)                        { panic(dl.Supported()) }
func TakeScopeNotes([]ScopeNote) int                   { panic(dl.Supported()) }
