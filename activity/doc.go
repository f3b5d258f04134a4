// Package activity defines the vendor-neutral records that every capture back
// end and file reader yields, and that package bridge turns into telemetry.
//
// All times are nanoseconds on one timeline that never steps. Live capture uses
// the timeline of [Now]; [Clock] values tie it to the wall clock.
package activity
