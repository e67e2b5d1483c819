// Random matrices, cell for cell as ops/random.py draws them. All choices are made here, from the run-time numbers.

typedef unsigned long long Bits;

// java.util.Random, which can skip ahead in logarithmic time.
struct JavaRandom {
    Bits state;

    __device__ JavaRandom(Bits seed) : state(seed ^ 0x5DEECE66DULL) {}
    __device__ void skip(Index steps) {
        for (Bits factor = 0x5DEECE66DULL, offset = 0xB; steps; steps >>= 1) {
            if (steps & 1) state = state * factor + offset;
            offset *= factor + 1;
            factor *= factor;
        }
    }
    __device__ Index bits(int count) {
        state = state * 0x5DEECE66DULL + 0xB;
        return (state << 16) >> (64 - count);
    }
    __device__ double uniform() {
        Index high = bits(26);
        return ((high << 27) + bits(27)) / 9007199254740992.0;
    }
};

struct Draw {
    double seed, low, high, sparsity;
    Index rows, cols, side, normal;
};

// The values of a block from the one at `first` on. Normal ones come in pairs.
struct Values {
    JavaRandom random;
    bool normal, has_spare;
    double spare;

    __device__ Values(Bits seed, bool normal, Index first) : random(seed), normal(normal), has_spare(false), spare(0) {
        random.skip(normal ? first / 2 * 4 : first * 2);
        if (normal && first % 2) next();
    }
    __device__ double next() {
        if (!normal) return random.uniform();
        has_spare = !has_spare;
        if (!has_spare) return spare;
        double radius = sqrt(-2 * log(random.uniform())), angle = 6.283185307179586 * random.uniform();
        spare = radius * sin(angle);
        return radius * cos(angle);
    }
};

// A thread's block of the matrix, and its stretch of that block's draws.
struct Stretch {
    Draw draw;
    Index block, number, corner, height, width, first, stop;

    __device__ Stretch(const Draw& draw, Index length, Index per_block) : draw(draw) {
        block = THREAD / per_block;
        number = THREAD - block * per_block;
        Index across = (draw.cols + draw.side - 1) / draw.side;
        Index top = block / across * draw.side, left = block % across * draw.side;
        corner = top * draw.cols + left;
        height = least(draw.side, draw.rows - top);
        width = least(draw.side, draw.cols - left);
        first = number * length;
        stop = least(first + length, height * width);
    }
    __device__ Index place(int cell) const { return corner + cell / (int)width * draw.cols + cell % (int)width; }
    __device__ T scaled(double value) const { return value * (draw.high - draw.low) + draw.low; }
    // It says which cells are drawn, and is seeded by the block's first value.
    __device__ JavaRandom picker(const Bits* seeds) const {
        JavaRandom random((Bits)(JavaRandom(seeds[block]).uniform() * 9223372036854775808.0));
        random.skip(2 * first);
        return random;
    }
    __device__ bool skips() const {
        Index count = draw.sparsity * height * width, filled = least(height, count);
        Index bytes = 48 + 8 * height + 88 * filled + 12 * (4 * filled > count ? 4 * filled : count);
        return (double)count / height / width < 0.4 && width > 1 && (count == 0 || bytes < 96 + 8 * height * width);
    }
    __device__ double gap(double pick) const { return ceil(log(pick) / -fabs(log(1 - draw.sparsity))); }
    // Whether a cell depends on those before it, as it does not in the mask of a dropout.
    __device__ bool is_serial() const { return draw.sparsity < 1 && (draw.low != draw.high || skips()); }
};

// One thread runs WELL1024a.
extern "C" __global__ void seed_blocks(Bits* seeds, Index blocks, Draw draw) {
    if (THREAD) return;
    JavaRandom first((Bits)draw.seed);
    unsigned state[32], at = 0;
    for (int word = 0; word < 32; word++) state[word] = first.bits(32);
    Bits seed = 0;
    for (Index word = 0; word < 2 * blocks; word++) {
        unsigned before = (at + 31) % 32, near = state[(at + 3) % 32], far = state[(at + 24) % 32];
        unsigned middle = state[(at + 10) % 32], z0 = state[before], z1 = state[at] ^ near ^ (near >> 8);
        unsigned z2 = far ^ (far << 19) ^ middle ^ (middle << 14);
        state[at] = z1 ^ z2;
        state[before] = z0 ^ (z0 << 11) ^ z1 ^ (z1 << 7) ^ z2 ^ (z2 << 13);
        at = before;
        seeds[word / 2] = seed = seed << 32 | state[before];
    }
}

// Serial blocks are only cleared.
extern "C" __global__ void draw_cells(T* matrix, const Bits* seeds, Draw draw, Index length, Index per_block) {
    Stretch mine(draw, length, per_block);
    if (mine.first >= mine.stop) return;
    if (draw.sparsity >= 1) {
        Values values(seeds[mine.block], draw.normal, mine.first + 1);
        for (Index cell = mine.first; cell < mine.stop; cell++) matrix[mine.place(cell)] = mine.scaled(values.next());
        return;
    }
    JavaRandom picker = mine.picker(seeds);
    bool is_mask = !mine.is_serial();
    for (Index cell = mine.first; cell < mine.stop; cell++) {
        matrix[mine.place(cell)] = is_mask && picker.uniform() <= draw.sparsity ? mine.scaled(0) : 0;
    }
}

// For each stretch of picks, how many cells it passes if they are gaps, and else how many it draws.
extern "C" __global__ void count_picks(double* counts, const Bits* seeds, Draw draw, Index length, Index per_block) {
    Stretch mine(draw, length, per_block);
    if (mine.first >= mine.stop || !mine.is_serial()) return;
    JavaRandom picker = mine.picker(seeds);
    bool skips = mine.skips();
    double count = 0;
    for (Index at = mine.first; at < mine.stop; at++) {
        count += skips ? mine.gap(picker.uniform()) : picker.uniform() <= draw.sparsity;
    }
    counts[THREAD] = count;
}

extern "C" __global__ void draw_picked(T* matrix, const Bits* seeds, Draw draw, Index length, Index per_block,
                                       const double* counts) {
    Stretch mine(draw, length, per_block);
    if (mine.first >= mine.stop || !mine.is_serial()) return;
    JavaRandom picker = mine.picker(seeds);
    bool skips = mine.skips();
    double before = 0;
    for (Index earlier = THREAD - mine.number; earlier < THREAD; earlier++) before += counts[earlier];
    Values values(seeds[mine.block], false, 1 + (skips ? mine.first : (Index)before));
    for (Index at = mine.first; at < mine.stop; at++) {
        if (skips) {
            before += mine.gap(picker.uniform());
            if (!(before <= mine.height * mine.width)) return;
            matrix[mine.place(before - 1)] = mine.scaled(values.next());
        } else if (picker.uniform() <= draw.sparsity) {
            matrix[mine.place(at)] = mine.scaled(values.next());
        }
    }
}
