// A stable merge sort of many lines at once, in which every key finds its own place, and what is built on it.

// NaN counts as the largest value.
__device__ bool precedes(double a, double b, Index descending) {
    double low = descending ? b : a, high = descending ? a : b;
    return low < high || (high != high && low == low);
}

// Each line is cut into sorted runs of `width` keys, of which only the first `keep` are stored.
struct Runs {
    double* keys;
    int* offsets;  // where each key stood in its line
    Index length, width, keep, line_pitch;

    __device__ Index count(Index run) const { return least(least(width, keep), length - run * width); }
    __device__ Index start(Index line, Index run) const { return line * line_pitch + run * least(width, keep); }
};

template <class Keys>
__device__ void rank_in_run(const Runs& runs, Index lines, Index descending, Keys key_at) {
    Index line = THREAD / runs.length, at = THREAD - line * runs.length, run = at / runs.width, rank = 0;
    if (line >= lines) return;
    double key = key_at(line, at);
    for (Index other = run * runs.width; other < least((run + 1) * runs.width, runs.length); other++) {
        double rival = key_at(line, other);
        rank += other < at ? !precedes(key, rival, descending) : precedes(rival, key, descending);
        if (rank >= runs.keep) return;
    }
    runs.keys[runs.start(line, run) + rank] = key;
    runs.offsets[runs.start(line, run) + rank] = at;
}

struct OneLine {
    const double* keys;

    __device__ double operator()(Index, Index at) const { return keys[at]; }
};

extern "C" __global__ void runs_of_rows(Runs runs, Index lines, Index descending, View cells) {
    rank_in_run(runs, lines, descending, cells);
}
extern "C" __global__ void runs_of_keys(Runs runs, Index lines, Index descending, const double* keys) {
    rank_in_run(runs, lines, descending, OneLine{keys});
}

extern "C" __global__ void merge_runs(Runs merged, Index lines, Index descending, Runs runs) {
    Index line = THREAD / runs.line_pitch, at = THREAD - line * runs.line_pitch, pitch = least(runs.width, runs.keep);
    Index run = at / pitch, rank = at - run * pitch;
    if (line >= lines || rank >= runs.count(run)) return;
    double key = runs.keys[THREAD];
    Index low = 0, high = runs.count(run ^ 1), first = runs.start(line, run ^ 1);
    while (low < high) {
        Index middle = (low + high) / 2;
        double rival = runs.keys[first + middle];
        if (run & 1 ? !precedes(key, rival, descending) : precedes(rival, key, descending)) low = middle + 1;
        else high = middle;
    }
    if (rank + low >= runs.keep) return;
    merged.keys[merged.start(line, run / 2) + rank + low] = key;
    merged.offsets[merged.start(line, run / 2) + rank + low] = runs.offsets[THREAD];
}

extern "C" __global__ void positions_of(View target, Area area, Runs sorted) {
    THIS_CELL(area);
    target(row, col) = sorted.offsets[row * area.cols + col] + 1;
}

// Sorting by several columns: `order` has the offsets of the rows so far, or is null.
extern "C" __global__ void column_keys(double* keys, Index count, View cells, Index column, const int* order) {
    if (THREAD < count) keys[THREAD] = cells(order ? order[THREAD] : THREAD, column);
}
extern "C" __global__ void follow_order(Runs sorted, const int* order) {
    if (THREAD < sorted.length) sorted.offsets[THREAD] = order[sorted.offsets[THREAD]];
}
extern "C" __global__ void rows_in_order(View target, Area area, View cells, Runs sorted) {
    THIS_CELL(area);
    target(row, col) = cells(sorted.offsets[row], col);
}

// The keys of a scatter are the offsets of its targets, or -1 for what is dropped.
extern "C" __global__ void row_keys(double* keys, Index count, const T* positions) {
    if (THREAD < count) keys[THREAD] = (Index)positions[THREAD] - 1;
}
extern "C" __global__ void cell_keys(double* keys, Area area, View rows, View cols, Area target) {
    THIS_CELL(area);
    double down = floor((double)rows(row, col)) - 1, across = floor((double)cols(row, col)) - 1;
    bool inside = down >= 0 && down < target.rows && across >= 0 && across < target.cols;
    keys[THREAD] = !inside ? -1 : target.by_column ? across * target.rows + down : down * target.cols + across;
}

extern "C" __global__ void last_occurrences(T* result, Runs sorted) {
    if (THREAD >= sorted.length) return;
    Index low = THREAD, high = sorted.length - 1;
    while (low < high) {
        Index middle = (low + high + 1) / 2;
        if (sorted.keys[middle] == sorted.keys[THREAD]) low = middle;
        else high = middle - 1;
    }
    result[sorted.offsets[THREAD]] = sorted.offsets[low] + 1;
}

// One thread adds up the rows of one key, in order, since atomic sums would differ from run to run. So that a frequent
// key does not hold all up, the sorted rows are cut into pieces, and the rows that open a piece are added beforehand.
__device__ double sum_in_piece(const Runs& sorted, const T* rows, Index cols, Index at, Index col, Index piece) {
    double key = sorted.keys[at], total = 0;
    for (Index stop = least((at / piece + 1) * piece, sorted.length); at < stop && sorted.keys[at] == key; at++) {
        total += rows[sorted.offsets[at] * cols + col];
    }
    return total;
}

extern "C" __global__ void sum_openings(double* openings, Area area, Runs sorted, const T* rows, Index piece) {
    THIS_CELL(area);
    openings[THREAD] = sum_in_piece(sorted, rows, area.cols, row * piece, col, piece);
}

extern "C" __global__ void add_sorted(T* cells, Area area, Runs sorted, const T* rows, Index piece,
                                      const double* openings) {
    THIS_CELL(area);
    double key = sorted.keys[row];
    if (key < 0 || (row > 0 && sorted.keys[row - 1] == key)) return;
    double total = sum_in_piece(sorted, rows, area.cols, row, col, piece);
    for (Index next = row / piece + 1; next * piece < sorted.length && sorted.keys[next * piece] == key; next++) {
        total += openings[next * area.cols + col];
    }
    cells[(Index)key * area.cols + col] += total;
}
