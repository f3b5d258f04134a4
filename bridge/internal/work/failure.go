package work

// A Failure says why a request has failed on a device. It does not change once it has been reported.
type Failure struct {
	// Type is a value of error.type.
	Type string

	// Time is when the error was first seen: by this request, unless its work has caused an error that it never got.
	Time int64

	// Error is the vendor's or the framework's name for the error, and Call the function that returned it.
	// Call is empty if it is not known.
	Error, Call string

	// Device is the device's id, or empty.
	Device string

	// Bytes is the size of an allocation, or zero if that is not known.
	Bytes int64

	// Free and Total are the bytes of the device's memory. Total is zero if both are unknown.
	Free, Total int64

	// FreeIsEstimate says that Free rests on an earlier reading by the driver, and was not measured at the failure.
	FreeIsEstimate bool

	// Kernels has the names of the kernels that were in flight at a fault, in the order of their launches.
	Kernels []string

	// Xids has the codes of the Xid errors that the driver reported for the device at the time of a fault.
	Xids []int64

	// Suspects are the requests that had work in flight at a fault, or else the one that first got its error.
	Suspects []Owner
}

// A MemoryReading is what the driver has said about a device's memory at a time, in bytes.
type MemoryReading struct {
	Time        int64
	Used, Total int64
}
