// Keeps the GPU busy for a share of the time, for one tenant: `tenant NAME SHARE KERNEL_STEPS`.
// The command "calibrate" times the kernel, and "work" serves requests for four seconds. Each
// answer has the seconds that the requests so far would have taken alone on the GPU.

#include <algorithm>
#include <random>
#include <thread>

#include "requests.h"

const double PERIOD = 0.05; // seconds, in each of which one request arrives
const int REQUESTS = 80;
const int CALIBRATIONS = 30;

// The kernel counts steps and not time, since time goes on while another process has the GPU.
// A step takes about 2 ns.
__global__ void fixed_work(float *result, int steps) {
	float value = *result;
	for (int i = 0; i < steps; i++) value = value * 0.999f + 0.5f;
	if (value < 0) *result = value;
}

struct Tenant {
	const char *name;
	double share;
	int steps;

	cudaStream_t stream = new_stream();
	float *result = nullptr;
	double kernel_seconds = 0;
	long kernels = 0;

	void launch() { fixed_work<<<64, 32, 0, stream>>>(result, steps); }

	// The shortest of several tries is one that no other process has interrupted.
	void calibrate() {
		Request request("setup");
		CHECK(cudaMalloc(&result, sizeof *result));
		CHECK(cudaMemsetAsync(result, 0, sizeof *result, stream));
		cudaEvent_t start, end;
		CHECK(cudaEventCreate(&start));
		CHECK(cudaEventCreate(&end));
		kernel_seconds = 1;
		for (int i = 0; i < CALIBRATIONS; i++) {
			launch(); // The timed kernel waits behind this one, so that its launch is not timed.
			CHECK(cudaEventRecord(start, stream));
			launch();
			CHECK(cudaEventRecord(end, stream));
			CHECK(cudaStreamSynchronize(stream));
			float milliseconds;
			CHECK(cudaEventElapsedTime(&milliseconds, start, end));
			kernel_seconds = std::min(kernel_seconds, milliseconds / 1e3);
		}
	}

	void serve_request(long launches) {
		Request request("work");
		otelgpu_attribute tenant = {"tenant", name};
		otelgpu_set_attributes(&tenant, 1);
		for (long i = 0; i < launches; i++) launch();
		CHECK(cudaStreamSynchronize(stream));
		kernels += launches;
	}

	// A request arrives at a random moment of its period, so that two tenants do not fall into step.
	void work() {
		std::mt19937 random(steps);
		std::uniform_real_distribution<double> moment(0, 1);
		double began = seconds_now();
		for (int i = 0; i < REQUESTS; i++) {
			double arrival = began + (i + moment(random)) * PERIOD;
			std::this_thread::sleep_for(std::chrono::duration<double>(arrival - seconds_now()));
			long due = (i + 1) * share * PERIOD / kernel_seconds;
			serve_request(due - kernels);
		}
	}
};

int main(int count, char **arguments) {
	if (count != 4) {
		fprintf(stderr, "usage: tenant NAME SHARE KERNEL_STEPS\n");
		return 2;
	}
	print_stacks_on_signals();
	// The requests of two tenants must not share their traces.
	Request::count = (long)getpid() << 32;
	Tenant tenant = {arguments[1], atof(arguments[2]), atoi(arguments[3])};
	serve([&](const std::string &command) {
		if (command == "calibrate") tenant.calibrate();
		if (command == "work") tenant.work();
		printf("\"KernelSeconds\": %g, \"Seconds\": %g", tenant.kernel_seconds, tenant.kernels * tenant.kernel_seconds);
	});
}
