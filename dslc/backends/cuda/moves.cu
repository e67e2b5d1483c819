// Kernels that make or move cells. Positions count from 1, and are cut to whole numbers.

// Cells outside a band of diagonals become 0, and are not read.
extern "C" __global__ void copy_band(View target, Area area, View source, Index lowest, Index highest) {
    THIS_CELL(area);
    target(row, col) = col - row >= lowest && col - row <= highest ? source(row, col) : 0;
}

struct Steps { double first, step; };

extern "C" __global__ void count_up(View target, Area area, Steps steps) {
    THIS_CELL(area);
    target(row, col) = steps.first + steps.step * row;
}

extern "C" __global__ void take_lines(View target, Area area, View source, const T* positions, Index axis) {
    THIS_CELL(area);
    target(row, col) = axis ? source(row, (Index)positions[col] - 1) : source((Index)positions[row] - 1, col);
}

extern "C" __global__ void put_lines(View lines, Area area, View target, const T* positions, Index axis) {
    THIS_CELL(area);
    (axis ? target(row, (Index)positions[col] - 1) : target((Index)positions[row] - 1, col)) = lines(row, col);
}

extern "C" __global__ void take_in_rows(View target, Area area, View source, View columns) {
    THIS_CELL(area);
    target(row, col) = source(row, (Index)columns(row, col) - 1);
}

extern "C" __global__ void gather_cells(View target, Area area, View source, Index height, Index width, View rows,
                                        View cols) {
    THIS_CELL(area);
    double down = rows(row, col), across = cols(row, col);
    bool inside = down >= 1 && down < height + 1 && across >= 1 && across < width + 1;
    target(row, col) = inside ? source((Index)down - 1, (Index)across - 1) : 0;
}

// Scans go down the columns in stretches: a thread for each stretch of each column. `fold` is 0 for sums, -1 for
// minima and 1 for maxima.
__device__ double identity_of(Index fold) { return fold ? -fold * INF : 0; }
__device__ double folded(double so_far, double value, Index fold) {
    return !fold ? so_far + value : value != value || fold * value > fold * so_far ? value : so_far;
}

extern "C" __global__ void fold_stretches(double* totals, Area area, View source, Index stretch, Index fold) {
    THIS_CELL(area);
    double total = identity_of(fold);
    for (Index at = row * stretch; at < (row + 1) * stretch; at++) total = folded(total, source(at, col), fold);
    totals[row * area.cols + col] = total;
}

extern "C" __global__ void scan_stretches(View target, Area area, View source, const double* totals, Index length,
                                          Index stretch, Index fold) {
    THIS_CELL(area);
    double total = identity_of(fold);
    for (Index before = 0; before < row; before++) total = folded(total, totals[before * area.cols + col], fold);
    for (Index at = row * stretch; at < least((row + 1) * stretch, length); at++) {
        target(at, col) = total = folded(total, source(at, col), fold);
    }
}
