// The products that cuBLAS does not do.

__device__ double dot(const View& left, const View& right, Index row, Index col, Index depth, bool left_absent,
                      bool right_absent) {
    double total = 0;
    for (Index at = 0; at < depth; at++) {
        T a = left(row, at), b = right(at, col);
        if (!(left_absent && a == 0) && !(right_absent && b == 0)) total += a * b;
    }
    return total;
}

extern "C" __global__ void mend_product(View target, Area area, View product, View left, View right, Index depth,
                                        Index left_absent, Index right_absent) {
    THIS_CELL(area);
    T cell = product(row, col);
    target(row, col) = cell == cell ? cell : (T)dot(left, right, row, col, depth, left_absent, right_absent);
}

// The grid is small, as nearly always there is nothing to do.
extern "C" __global__ void product_if(T* target, Index rows, Index cols, const T* wanted, View left, View right,
                                      Index depth) {
    if (*wanted == 0) return;
    for (Index cell = THREAD; cell < rows * cols; cell += (Index)gridDim.x * blockDim.x) {
        target[cell] = dot(left, right, cell / cols, cell % cols, depth, false, false);
    }
}

// A sparse matrix by rows; see ops/compressed.py. As in a scatter, its cells are cut into pieces.
struct Compressed {
    const T *starts, *columns, *values;
    Index rows, digit, piece;

    __device__ Index start(Index row) const { return (Index)starts[2 * row] * digit + (Index)starts[2 * row + 1]; }
    __device__ double sum_in_piece(Index at, Index row_stop, const T* dense, Index cols, Index col) const {
        double total = 0;
        for (Index stop = least((at / piece + 1) * piece, row_stop); at < stop; at++) {
            total += values[at] * dense[(Index)columns[at] * cols + col];
        }
        return total;
    }
};

extern "C" __global__ void multiply_openings(double* openings, Area area, Compressed sparse, const T* dense) {
    THIS_CELL(area);
    Index at = row * sparse.piece, low = 0, high = sparse.rows;
    while (low < high) {  // for the first row that starts at the piece or later
        Index middle = (low + high) / 2;
        if (sparse.start(middle) < at) low = middle + 1;
        else high = middle;
    }
    openings[THREAD] = sparse.sum_in_piece(at, sparse.start(low), dense, area.cols, col);
}

extern "C" __global__ void multiply_rows(View target, Area area, Compressed sparse, const T* dense,
                                         const double* openings) {
    THIS_CELL(area);
    Index first = sparse.start(row), stop = sparse.start(row + 1);
    double total = sparse.sum_in_piece(first, stop, dense, area.cols, col);
    for (Index next = first / sparse.piece + 1; next * sparse.piece < stop; next++) {
        total += openings[next * area.cols + col];
    }
    target(row, col) = total;
}
