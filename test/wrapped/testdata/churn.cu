// Eight threads launch, replay old graphs, capture in each mode and allocate, and check their results.
//
// The commands are "start", "stop", and "state", which only answers. Each answer has the longest
// time since the last answer for which a ninth thread waited in a call that has nothing to wait for.

#include <cuda.h>
#include <dlfcn.h>
#include <malloc.h>

#include <mutex>
#include <shared_mutex>
#include <thread>
#include <vector>

#include "requests.h"

const int THREADS = 8;
const size_t ALLOCATION = 1 << 20;

struct Worker {
	cudaStream_t stream = new_stream();
	Counter counter;
	cudaGraphExec_t old_graph = capture_additions(counter.on_device, stream, cudaStreamCaptureModeGlobal);
};

static std::atomic<bool> stopping;
static std::atomic<double> longest_pause;
// cudaFree waits for the whole device, which CUDA does not allow during a capture.
static std::shared_mutex capturing;

static void launch(Worker &worker, int kernels) {
	Request request("launch", kernels, 1);
	// In this mode, a tracer that made an unsafe call inside a launch would break another thread's capture.
	set_capture_mode(cudaStreamCaptureModeGlobal);
	launch_additions(kernels, worker.counter.on_device, worker.stream);
	set_capture_mode(cudaStreamCaptureModeRelaxed);
	worker.counter.expect_growth(kernels, worker.stream);
}

static void launch_with_pool_memory(Worker &worker, int kernels) {
	void *memory;
	CHECK(cudaMallocAsync(&memory, ALLOCATION, worker.stream));
	launch(worker, kernels);
	CHECK(cudaFreeAsync(memory, worker.stream));
}

static void launch_with_own_memory(Worker &worker, int kernels) {
	void *memory;
	CHECK(cudaMalloc(&memory, ALLOCATION));
	launch(worker, kernels);
	std::unique_lock alone(capturing);
	CHECK(cudaFree(memory));
}

static void replay(Worker &worker, int times) {
	Request request("replay", times * GRAPH_NODES, 1);
	for (int i = 0; i < times; i++) CHECK(cudaGraphLaunch(worker.old_graph, worker.stream));
	worker.counter.expect_growth(times * GRAPH_NODES, worker.stream);
}

// The launches before and after the capture share its stream and its request.
static void capture(Worker &worker, int kernels, cudaStreamCaptureMode mode) {
	int total = kernels + GRAPH_NODES + 1;
	Request request("capture", total, 1);
	launch_additions(kernels, worker.counter.on_device, worker.stream);
	std::shared_lock lock(capturing);
	cudaGraphExec_t graph = capture_additions(worker.counter.on_device, worker.stream, mode);
	lock.unlock();
	CHECK(cudaGraphLaunch(graph, worker.stream));
	launch_additions(1, worker.counter.on_device, worker.stream);
	worker.counter.expect_growth(total, worker.stream);
	CHECK(cudaGraphExecDestroy(graph));
}

static void work(Worker &worker, int role) {
	set_capture_mode(cudaStreamCaptureModeRelaxed);
	for (int round = 0; !stopping; round++) {
		int kernels = 10 + 3 * role + round % 11;
		switch (role) {
		case 0:
		case 1: launch(worker, kernels); break;
		case 2: launch_with_pool_memory(worker, kernels); break;
		case 3: launch_with_own_memory(worker, kernels); break;
		case 4: replay(worker, 1 + round % 3); break;
		case 5: capture(worker, kernels, cudaStreamCaptureModeGlobal); break;
		case 6: capture(worker, kernels, cudaStreamCaptureModeThreadLocal); break;
		case 7: capture(worker, kernels, cudaStreamCaptureModeRelaxed); break;
		}
		usleep(role < 3 ? 500 : 2000);
	}
}

static void watch(cudaStream_t idle) {
	set_capture_mode(cudaStreamCaptureModeRelaxed);
	while (!stopping) {
		double start = seconds_now();
		CHECK(cudaStreamQuery(idle));
		double pause = seconds_now() - start;
		if (pause > longest_pause) longest_pause = pause;
		usleep(500);
	}
}

// Makes the queries that go past the gate, without a pause, so that one is under way whenever CUPTI comes or goes.
static void query() {
	set_capture_mode(cudaStreamCaptureModeRelaxed);
	CHECK(cudaSetDevice(0));
	void *driver = dlopen("libcuda.so.1", RTLD_LAZY);
	auto current_context = (decltype(&cuCtxGetCurrent))dlsym(driver, "cuCtxGetCurrent");
	auto current_device = (decltype(&cuCtxGetDevice))dlsym(driver, "cuCtxGetDevice");
	auto context_limit = (decltype(&cuCtxGetLimit))dlsym(driver, "cuCtxGetLimit");
	auto find_device = (decltype(&cuDeviceGet))dlsym(driver, "cuDeviceGet");
	auto attribute = (decltype(&cuDeviceGetAttribute))dlsym(driver, "cuDeviceGetAttribute");
	auto context_state = (decltype(&cuDevicePrimaryCtxGetState))dlsym(driver, "cuDevicePrimaryCtxGetState");
	auto version = (decltype(&cuDriverGetVersion))dlsym(driver, "cuDriverGetVersion");
	auto error_text = (decltype(&cuGetErrorString))dlsym(driver, "cuGetErrorString");
	while (!stopping) {
		CUcontext context;
		int number;
		unsigned flags;
		size_t limit;
		const char *text;
		CHECK((cudaError_t)current_context(&context));
		CHECK((cudaError_t)current_device(&number));
		CHECK((cudaError_t)context_limit(&limit, CU_LIMIT_STACK_SIZE));
		CHECK((cudaError_t)find_device(&number, 0));
		CHECK((cudaError_t)attribute(&number, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, 0));
		CHECK((cudaError_t)context_state(0, &flags, &number));
		CHECK((cudaError_t)version(&number));
		CHECK((cudaError_t)error_text(CUDA_SUCCESS, &text));
	}
}

int main() {
	print_stacks_on_signals();
	CHECK(cudaSetDeviceFlags(cudaDeviceScheduleBlockingSync));
	std::vector<Worker> workers(THREADS);
	workers[1].stream = workers[0].stream;
	cudaStream_t idle = new_stream();
	std::vector<std::thread> threads;

	serve([&](const std::string &command) {
		if (command == "start") {
			stopping = false;
			for (int role = 0; role < THREADS; role++) threads.emplace_back(work, std::ref(workers[role]), role);
			threads.emplace_back(watch, idle);
			threads.emplace_back(query);
		}
		if (command == "stop") {
			stopping = true;
			for (std::thread &thread : threads) thread.join();
			threads.clear();
		}
		if (threads.empty()) {
			size_t available, total;
			CHECK(cudaDeviceSynchronize());
			CHECK(cudaMemGetInfo(&available, &total));
			printf("\"DeviceBytes\": %zu, \"HeapBytes\": %zu, ", total - available, mallinfo2().uordblks);
		}
		printf("\"Requests\": %ld, \"Pause\": %f", Request::count.load(), longest_pause.exchange(0));
	});
}
