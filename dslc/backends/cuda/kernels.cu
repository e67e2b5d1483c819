// T, Index and THREADS are defined in front of this file. Images are channel x row x column x image, and neighbouring
// threads take neighbouring images. Every cell is written by one thread, in a fixed order, so runs repeat exactly.

// Output position o reads input position o * stride - pad + tap.
struct Axis {
    int size, taps, stride, pad, out;

    __device__ int first_input(int output) const { return output * stride - pad; }
    __device__ int input_stop(int output) const {
        int stop = first_input(output) + taps;
        return stop < size ? stop : size;
    }
    __device__ bool has(int input) const { return (unsigned)input < (unsigned)size; }
    // The outputs whose windows hold an input.
    __device__ int first_output(int input) const { return input + pad < taps ? 0 : (input + pad - taps) / stride + 1; }
    __device__ int output_stop(int input) const {
        int stop = input + pad < 0 ? 0 : (input + pad) / stride + 1;
        return stop < out ? stop : out;
    }
};

struct Window {
    int channels, images;
    Axis down, across;

    __device__ int in_slab() const { return down.size * across.size * images; }
    __device__ int out_slab() const { return down.out * across.out * images; }
    __device__ int in_at(int row, int col, int image) const { return (row * across.size + col) * images + image; }
    __device__ int out_at(int row, int col, int image) const { return (row * across.out + col) * images + image; }
};

// A thread's cell within one channel. The grid's x runs over these, and its y over channels.
struct Cell {
    unsigned index;
    int row, col, image;

    __device__ Cell(int width, int images) : Cell(width, images, blockIdx.x * blockDim.x + threadIdx.x) {}
    __device__ Cell(int width, int images, unsigned index) : index(index) {
        unsigned pixel = index / images;
        image = index - pixel * images;
        row = pixel / width;
        col = pixel - row * width;
    }
};

#define EACH_CHANNEL(c, first, stop) for (Index c = (first) + blockIdx.y; c < (stop); c += gridDim.y)

// The upper half of a float, rounded to the nearest and on a tie to the even one.
struct RoundedCell {
    unsigned short bits;

    __device__ RoundedCell(float value) {
        union { float number; unsigned word; } both = {value};
        bits = value != value ? 0x7FC0 : (both.word + 0x7FFF + (both.word >> 16 & 1)) >> 16;
    }
};

// Copies a stack of blocks to bfloat16. A thread takes four cells of a row.
extern "C" __global__ void round_blocks(const T* __restrict__ cells, RoundedCell* __restrict__ result, Index count,
                                        Index step, Index rows, Index cols, Index pitch, Index result_pitch) {
    const Index first = (Index)blockIdx.x * 4 * blockDim.x + threadIdx.x;
    for (Index line = (Index)blockIdx.y * blockDim.y + threadIdx.y; line < count * rows; line += gridDim.y * blockDim.y) {
        const Index block = line < rows ? 0 : line / rows;
        const T* row = cells + block * step + (line - block * rows) * pitch;
#pragma unroll
        for (int k = 0; k < 4; k++) {
            Index col = first + k * blockDim.x;
            if (col < cols) result[line * result_pitch + col] = RoundedCell(row[col]);
        }
    }
}

// Rows first..stop of the matrix that has a row for each channel and tap, and a column for each output cell.
template <class Stored>
__device__ void gather_rows_of_columns(const T* __restrict__ images, Stored* __restrict__ columns, const Window& w,
                                       Index first, Index stop) {
    Cell cell(w.across.out, w.images);
    if (cell.index >= w.out_slab()) return;
    int area = w.down.taps * w.across.taps;
    int top = w.down.first_input(cell.row), left = w.across.first_input(cell.col);
    EACH_CHANNEL(c, (int)first / area, ((int)stop + area - 1) / area) {
        const T* channel = images + c * w.in_slab();
        Index line = c * area;
        for (int row = top; row < top + w.down.taps; row++) {
#pragma unroll 4
            for (int col = left; col < left + w.across.taps; col++, line++) {
                if (line < first || line >= stop) continue;
                bool inside = w.down.has(row) && w.across.has(col);
                columns[(line - first) * w.out_slab() + cell.index] =
                    Stored(inside ? channel[w.in_at(row, col, cell.image)] : 0);
            }
        }
    }
}

extern "C" __global__ void gather_columns(const T* __restrict__ images, T* __restrict__ columns, Window w, Index first,
                                          Index stop) {
    gather_rows_of_columns(images, columns, w, first, stop);
}
extern "C" __global__ void gather_rounded_columns(const T* __restrict__ images, RoundedCell* __restrict__ columns,
                                                  Window w, Index first, Index stop) {
    gather_rows_of_columns(images, columns, w, first, stop);
}

// The transpose of gather_columns. A channel whose rows began in an earlier call is added to.
extern "C" __global__ void sum_columns(const T* __restrict__ columns, T* __restrict__ images, Window w, Index first,
                                       Index stop) {
    Cell cell(w.across.size, w.images);
    if (cell.index >= w.in_slab()) return;
    int area = w.down.taps * w.across.taps;
    int top = w.down.first_output(cell.row), bottom = w.down.output_stop(cell.row);
    int left = w.across.first_output(cell.col), right = w.across.output_stop(cell.col);
    EACH_CHANNEL(c, (int)first / area, ((int)stop + area - 1) / area) {
        T* target = images + c * w.in_slab() + cell.index;
        T total = c * area < first ? *target : 0;
        for (int row = top; row < bottom; row++) {
            for (int col = left; col < right; col++) {
                Index line = c * area + (cell.row - w.down.first_input(row)) * w.across.taps + cell.col -
                             w.across.first_input(col);
                if (line >= first && line < stop)
                    total += columns[(line - first) * w.out_slab() + w.out_at(row, col, cell.image)];
            }
        }
        *target = total;
    }
}

extern "C" __global__ void spread_bias(const T* bias, T* maps, Index channels, Index slab) {
    Index cell = (Index)blockIdx.x * blockDim.x + threadIdx.x;
    if (cell >= slab) return;
    EACH_CHANNEL(c, 0, channels) maps[c * slab + cell] = bias[c];
}

extern "C" __global__ void copy_cells(const T* __restrict__ source, T* __restrict__ target, Index cells) {
    Index cell = (Index)blockIdx.x * blockDim.x + threadIdx.x;
    if (cell < cells) target[cell] = source[cell];
}

// As `Product` in cublas.py.
struct Product {
    const T *left, *right;
    T* out;
    Index left_pitch, right_pitch, out_pitch, left_step, right_step, out_step, rows, cols, depth, count;
    Index left_transposed, right_transposed, adds, takes_bfloat16;
};

// For a result with few rows or columns. Each of its cells has 32 threads, which share out the depth. Neighbouring
// threads read neighbouring cells of the larger operand.
extern "C" __global__ void thin_product(const Product p) {
    const int LANES = 32, SLOTS = THREADS / LANES;
    __shared__ T sums[SLOTS][LANES + 1];
    const bool is_wide = p.cols >= p.rows, lies_along_depth = is_wide ? p.right_transposed : !p.left_transposed;
    const int lane = lies_along_depth ? threadIdx.x % LANES : threadIdx.x / SLOTS;
    const int slot = lies_along_depth ? threadIdx.x / LANES : threadIdx.x % SLOTS;
    const Index area = p.rows * p.cols, cells = p.count * area;
    const Index left_along = p.left_transposed ? p.left_pitch : 1, right_along = p.right_transposed ? 1 : p.right_pitch;
    for (Index first = (Index)blockIdx.x * SLOTS; first < cells; first += (Index)gridDim.x * SLOTS) {
        const Index cell = first + slot, matrix = cell / area, at = cell - matrix * area;
        const Index row = is_wide ? at / p.cols : at % p.rows, col = is_wide ? at % p.cols : at / p.rows;
        const T* left = p.left + matrix * p.left_step + row * (p.left_transposed ? 1 : p.left_pitch);
        const T* right = p.right + matrix * p.right_step + col * (p.right_transposed ? p.right_pitch : 1);
        T total = 0;
        for (Index k = lane; cell < cells && k < p.depth; k += LANES) total += left[k * left_along] * right[k * right_along];
        sums[slot][lane] = total;
        __syncthreads();
        if (lane == 0 && cell < cells) {
            for (int other = 1; other < LANES; other++) total += sums[slot][other];
            T* out = p.out + matrix * p.out_step + row * p.out_pitch + col;
            *out = p.adds ? *out + total : total;
        }
        __syncthreads();
    }
}

// Adds up `count` matrices of `cells` cells into a block whose rows of `width` lie `pitch` apart.
extern "C" __global__ void sum_parts(const T* __restrict__ parts, T* __restrict__ result, Index count, Index cells,
                                     Index width, Index pitch) {
    Index cell = (Index)blockIdx.x * blockDim.x + threadIdx.x;
    if (cell >= cells) return;
    T total = 0;
#pragma unroll 8
    for (Index part = 0; part < count; part++) total += parts[part * cells + cell];
    result[cell / width * pitch + cell % width] = total;
}

// Cuts a block of taps out of each filter of each channel. With negative offsets it surrounds them with zeros.
extern "C" __global__ void move_taps(const T* __restrict__ source, T* __restrict__ target, Index cells, Index rows,
                                     Index cols, Index source_rows, Index source_cols, Index top, Index left) {
    Index cell = (Index)blockIdx.x * blockDim.x + threadIdx.x;
    if (cell >= cells) return;
    Index filter = cell / (rows * cols);
    int tap = cell - filter * rows * cols, row = tap / (int)cols + top, col = tap % (int)cols + left;
    bool inside = row >= 0 && row < source_rows && col >= 0 && col < source_cols;
    target[cell] = inside ? source[(filter * source_rows + row) * source_cols + col] : 0;
}

// Depthwise convolution: filter f sees only channel f / per_channel.
extern "C" __global__ void depthwise(const T* __restrict__ images, const T* __restrict__ filters, T* __restrict__ maps,
                                     Window w, Index per_channel) {
    Cell cell(w.across.out, w.images);
    if (cell.index >= w.out_slab()) return;
    int top = w.down.first_input(cell.row), left = w.across.first_input(cell.col);
    int first_row = top < 0 ? 0 : top, bottom = w.down.input_stop(cell.row);
    int first_col = left < 0 ? 0 : left, right = w.across.input_stop(cell.col);
    EACH_CHANNEL(f, 0, w.channels * per_channel) {
        const T* channel = images + (Index)((unsigned)f / (unsigned)per_channel) * w.in_slab();
        const T* filter = filters + f * w.down.taps * w.across.taps;
        T total = 0;
        for (int row = first_row; row < bottom; row++) {
#pragma unroll 3
            for (int col = first_col; col < right; col++)
                total += filter[(row - top) * w.across.taps + col - left] * channel[w.in_at(row, col, cell.image)];
        }
        maps[f * w.out_slab() + cell.index] = total;
    }
}

extern "C" __global__ void depthwise_backward_data(const T* __restrict__ filters, const T* __restrict__ maps,
                                                   T* __restrict__ images, Window w, Index per_channel) {
    Cell cell(w.across.size, w.images);
    if (cell.index >= w.in_slab()) return;
    int top = w.down.first_output(cell.row), bottom = w.down.output_stop(cell.row);
    int left = w.across.first_output(cell.col), right = w.across.output_stop(cell.col);
    EACH_CHANNEL(c, 0, w.channels) {
        T total = 0;
        for (Index f = c * per_channel; f < (c + 1) * per_channel; f++) {
            const T *filter = filters + f * w.down.taps * w.across.taps, *map = maps + f * w.out_slab();
            for (int row = top; row < bottom; row++) {
                int first_tap = (cell.row - w.down.first_input(row)) * w.across.taps + cell.col;
#pragma unroll 3
                for (int col = left; col < right; col++)
                    total += filter[first_tap - w.across.first_input(col)] * map[w.out_at(row, col, cell.image)];
            }
        }
        images[c * w.in_slab() + cell.index] = total;
    }
}

// Each column of blocks sums over its share of the output cells, and writes one part of all the filters' gradients.
extern "C" __global__ void depthwise_backward_filter(const T* __restrict__ images, const T* __restrict__ maps,
                                                     T* __restrict__ parts, Window w, Index per_channel) {
    const int AT_ONCE = 9;  // taps
    __shared__ T shared[AT_ONCE][THREADS];
    int area = w.down.taps * w.across.taps;
    Index filters = w.channels * per_channel;
    EACH_CHANNEL(f, 0, filters) {
        const T *channel = images + f / per_channel * w.in_slab(), *map = maps + f * w.out_slab();
        for (int first = 0; first < area; first += AT_ONCE) {
            T totals[AT_ONCE] = {};
            int tap_rows[AT_ONCE], tap_cols[AT_ONCE];
#pragma unroll
            for (int k = 0; k < AT_ONCE; k++)
                tap_rows[k] = (first + k) / w.across.taps, tap_cols[k] = (first + k) % w.across.taps;
            for (unsigned at = blockIdx.x * THREADS + threadIdx.x; at < w.out_slab(); at += gridDim.x * THREADS) {
                Cell cell(w.across.out, w.images, at);
                T gradient = map[at];
#pragma unroll
                for (int k = 0; k < AT_ONCE; k++) {
                    int row = w.down.first_input(cell.row) + tap_rows[k];
                    int col = w.across.first_input(cell.col) + tap_cols[k];
                    if (first + k < area && w.down.has(row) && w.across.has(col))
                        totals[k] += gradient * channel[w.in_at(row, col, cell.image)];
                }
            }
#pragma unroll
            for (int k = 0; k < AT_ONCE; k++) shared[k][threadIdx.x] = totals[k];
            for (int half = THREADS / 2; half > 0; half /= 2) {
                __syncthreads();
                if (threadIdx.x < half)
                    for (int k = 0; k < AT_ONCE; k++) shared[k][threadIdx.x] += shared[k][threadIdx.x + half];
            }
            __syncthreads();
            int tap = first + threadIdx.x;
            if (threadIdx.x < AT_ONCE && tap < area) parts[(blockIdx.x * filters + f) * area + tap] = shared[threadIdx.x][0];
            __syncthreads();
        }
    }
}

template <bool MAXIMUM>
__device__ void pool(const T* __restrict__ images, T* __restrict__ maps, const Window& w) {
    Cell cell(w.across.out, w.images);
    if (cell.index >= w.out_slab()) return;
    int top = w.down.first_input(cell.row), left = w.across.first_input(cell.col);
    EACH_CHANNEL(c, 0, w.channels) {
        T folded = MAXIMUM ? (T)-INF : 0;
        for (int row = top; row < top + w.down.taps; row++) {
            for (int col = left; col < left + w.across.taps; col++) {
                if (!w.down.has(row) || !w.across.has(col)) continue;
                T value = images[c * w.in_slab() + w.in_at(row, col, cell.image)];
                folded = !MAXIMUM ? folded + value : value > folded || value != value ? value : folded;
            }
        }
        maps[c * w.out_slab() + cell.index] = MAXIMUM ? folded : folded / (w.down.taps * w.across.taps);
    }
}

extern "C" __global__ void max_pool(const T* images, T* maps, Window w) { pool<true>(images, maps, w); }
extern "C" __global__ void avg_pool(const T* images, T* maps, Window w) { pool<false>(images, maps, w); }

__device__ bool attains(T value, T maximum, bool rectified) {
    return (rectified && value < 0 ? 0 : value) == maximum || value != value;
}

// For each window, the cell within its channel that first attains the maximum.
extern "C" __global__ void find_winners(const T* __restrict__ images, const T* __restrict__ pooled,
                                        int* __restrict__ winners, Window w, Index rectified) {
    Cell cell(w.across.out, w.images);
    if (cell.index >= w.out_slab()) return;
    int top = w.down.first_input(cell.row), left = w.across.first_input(cell.col);
    EACH_CHANNEL(c, 0, w.channels) {
        T maximum = pooled[c * w.out_slab() + cell.index];
        int winner = -1;
        for (int row = top + w.down.taps - 1; row >= top; row--) {
            for (int col = left + w.across.taps - 1; col >= left; col--) {
                if (!w.down.has(row) || !w.across.has(col)) continue;
                int at = w.in_at(row, col, cell.image);
                if (attains(images[c * w.in_slab() + at], maximum, rectified)) winner = at;
            }
        }
        winners[c * w.out_slab() + cell.index] = winner;
    }
}

template <bool MAXIMUM>
__device__ void unpool(const int* __restrict__ winners, const T* __restrict__ maps, T* __restrict__ images,
                       const Window& w) {
    Cell cell(w.across.size, w.images);
    if (cell.index >= w.in_slab()) return;
    int top = w.down.first_output(cell.row), bottom = w.down.output_stop(cell.row);
    int left = w.across.first_output(cell.col), right = w.across.output_stop(cell.col);
    EACH_CHANNEL(c, 0, w.channels) {
        T total = 0;
        for (int row = top; row < bottom; row++) {
            for (int col = left; col < right; col++) {
                Index at = c * w.out_slab() + w.out_at(row, col, cell.image);
                if (!MAXIMUM || winners[at] == cell.index) total += maps[at];
            }
        }
        images[c * w.in_slab() + cell.index] = MAXIMUM ? total : total / (w.down.taps * w.across.taps);
    }
}

extern "C" __global__ void max_unpool(const int* winners, const T* maps, T* images, Window w) {
    unpool<true>(winners, maps, images, w);
}
extern "C" __global__ void avg_unpool(const T* maps, T* images, Window w) { unpool<false>(0, maps, images, w); }
