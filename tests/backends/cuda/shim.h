// Lets unchanged CUDA source run on the host. Blocks run one after the other. So do threads, unless the kernel has
// barriers: then each is a fiber that yields at __syncthreads.
#include <ucontext.h>

#define __global__
#define __device__
#define __shared__ static

struct Dim { unsigned x, y; };
static Dim threadIdx, blockIdx, blockDim, gridDim;

#define UNARY(name) \
    static double name(double a) { return __builtin_##name(a); } \
    static float name(float a) { return __builtin_##name##f(a); }
UNARY(floor) UNARY(ceil) UNARY(trunc) UNARY(sqrt) UNARY(exp) UNARY(log) UNARY(fabs) UNARY(sin) UNARY(cos) UNARY(tan)
UNARY(asin) UNARY(acos) UNARY(atan) UNARY(sinh) UNARY(cosh) UNARY(tanh)
static double fmod(double a, double b) { return __builtin_fmod(a, b); }
static float fmod(float a, float b) { return __builtin_fmodf(a, b); }
static double pow(double a, double b) { return __builtin_pow(a, b); }
static float pow(float a, float b) { return __builtin_powf(a, b); }
static double __longlong_as_double(long long bits) { return __builtin_bit_cast(double, bits); }

namespace shim {
const int MAX_THREADS = 1024, STACK = 32 << 10;
typedef void* Resume[5];
static Resume scheduler, fibers[MAX_THREADS];
static bool finished[MAX_THREADS];
static unsigned current;
static void (*body)(void**);
static void** arguments;

// Unlike swapcontext, this makes no system call.
__attribute__((noinline)) static void jump(Resume to) { __builtin_longjmp(to, 1); }
__attribute__((noinline)) static void hand_over(Resume from, Resume to) {
    if (!__builtin_setjmp(from)) jump(to);
}

static void run_fiber() {
    for (;; finished[current] = true) {
        hand_over(fibers[current], scheduler);
        body(arguments);
    }
}

__attribute__((noinline)) static void start_fiber(char* stack) {
    static ucontext_t context;
    getcontext(&context);
    context.uc_stack.ss_sp = stack;
    context.uc_stack.ss_size = STACK;
    makecontext(&context, run_fiber, 0);
    if (!__builtin_setjmp(scheduler)) setcontext(&context);
}

// A missing barrier may show in only one order of the threads, so the caller can ask for either.
static void run_block(bool has_barriers, bool backwards) {
    unsigned threads = blockDim.x * blockDim.y;
    for (unsigned thread = 0; thread < threads; thread++) finished[thread] = false;
    for (unsigned running = threads; running;) {
        for (unsigned turn = 0; turn < threads; turn++) {
            current = backwards ? threads - 1 - turn : turn;
            if (finished[current]) continue;
            threadIdx = {current % blockDim.x, current / blockDim.x};
            has_barriers ? hand_over(scheduler, fibers[current]) : body(arguments);
            running -= !has_barriers || finished[current];
        }
    }
}

template <class... A>
struct Signature {
    template <int... I>
    static void call(void (*kernel)(A...), void** values) { kernel(*static_cast<A*>(values[I])...); }
};

template <class... A>
void call(void (*kernel)(A...), void** values) { Signature<A...>::template call<__integer_pack(int(sizeof...(A)))...>(kernel, values); }

// What Python must pass: the size of each parameter, negated for a double.
template <class... A>
void describe(void (*)(A...), long* sizes) { ((*sizes++ = __is_same(A, double) ? -8L : sizeof(A)), ...); }

static void launch(void (*entry)(void**), void** values, const unsigned* sizes, char* stacks, bool backwards) {
    body = entry, arguments = values, gridDim = {sizes[0], sizes[1]}, blockDim = {sizes[2], sizes[3]};
    for (current = 0; stacks && current < blockDim.x * blockDim.y; current++) start_fiber(stacks + current * STACK);
    for (blockIdx.y = 0; blockIdx.y < gridDim.y; blockIdx.y++)
        for (blockIdx.x = 0; blockIdx.x < gridDim.x; blockIdx.x++) run_block(stacks, backwards);
}
}

static void __syncthreads() { shim::hand_over(shim::fibers[shim::current], shim::scheduler); }

// Every thread of the block must take part.
template <class V>
static V __shfl_xor_sync(unsigned, V value, int lanes) {
    static V offered[shim::MAX_THREADS];
    offered[shim::current] = value;
    __syncthreads();
    value = offered[shim::current ^ lanes];
    __syncthreads();
    return value;
}

#define EXPORT(kernel) \
    extern "C" void describe_##kernel(long* sizes) { shim::describe(kernel, sizes); } \
    extern "C" void launch_##kernel(void** values, const unsigned* sizes, char* stacks, bool backwards) { \
        shim::launch([](void** each) { shim::call(kernel, each); }, values, sizes, stacks, backwards); \
    }
