// What stands in front of each file of kernels, after T, Index and INF. views.py packs these structs.

#define THREAD ((Index)blockIdx.x * blockDim.x + threadIdx.x)

__device__ Index least(Index a, Index b) { return a < b ? a : b; }

// A matrix in either memory order. A vector has a stride of 0 across itself, and so repeats.
struct View {
    T* cells;
    Index down, across;

    __device__ T& operator()(Index row, Index col) const { return cells[row * down + col * across]; }
};

// The cells that a launch covers, a thread for each, in the order in which they lie.
struct Area {
    Index rows, cols, by_column;

    __device__ bool place(Index& row, Index& col) const {
        Index run = by_column ? rows : cols, outer = THREAD / run, inner = THREAD - outer * run;
        row = by_column ? inner : outer;
        col = by_column ? outer : inner;
        return THREAD < rows * cols;
    }
};

#define THIS_CELL(area) \
    Index row, col;     \
    if (!area.place(row, col)) return
