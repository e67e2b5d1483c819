"""The numbers that pick a path, a size or a moment, in one object.

Tests set them, so that small data meets the paths of large data. Read a field when the code runs, never on import or
in a default argument. Each process has its own: a worker starts with these values.
"""


class Thresholds:
    # Recording and planning.
    small_cells: int = 32_768  # cells, below which running an op costs less than planning it
    small_traced_calls: int = 8  # of grad on small matrices, which cost about as much as planning one
    unplanned_cells: int = 250_000  # smaller matrices are planned for only once their work comes again
    vast_cells: int = 1 << 24  # an op this large keeps its origin: that costs little, and memory may run out
    max_tape: int = 30_000  # entries, at which the tape is flushed
    max_tape_across_turns: int = 6_000  # entries, beyond which the end of any turn flushes it
    max_retained_bytes: int = 16 << 20  # that the tape may keep alive across turns
    few_turns: int = 40  # a shorter loop that starts in mid-recording is part of a larger step
    few_repeated_turns: int = 200  # and so is a shorter one in a call that comes again, such as a recurrent layer's
    max_recorded_parts: int = 256  # of a join; more small ones cost more to plan than to copy at once
    max_shape_memos: int = 20_000  # remembered results of shape rules
    max_cached_entries: int = 200_000  # tape entries in all cached plans together
    max_sighted_tapes: int = 10_000  # that are remembered as having come once
    min_reordering_saving: int = 100_000  # multiply-adds, for which a chain of products is bracketed anew
    summed_product_depth: int = 1024  # up to which shallow products that are added up become one
    min_recomputed_cells: int = 1 << 20  # of a matrix of pairs; a smaller one is kept for its later use
    min_shifted_cells: int = 50_000  # of a join that cell ops read in blocks, so that it is never made
    max_float32_position: int = 2**24  # rows or columns, beyond which float32 skips whole numbers

    # Compiling CPU kernels.
    cells_before_kernels: int = 1 << 20  # in the operands of ops that are never planned, which pay for loading them
    hot_kernel_work: int = 20_000_000  # cells times ops; NumPy needs about as long for this as compiling takes
    hot_family_seconds: float = 0.1  # estimated in NumPy, after which a family of kernels is compiled
    first_compile_factor: int = 4  # times the work, as the first kernel also has to load the compiler
    max_tallied_kernels: int = 10_000  # whose work is counted at one time

    substituted_rows: int = 96  # of a triangular system that are solved at a time
    min_compiled_draws: int = 200_000  # of a seeded sample or of Poisson counts
    min_compiled_random_cells: int = 1 << 21  # in one call of rand
    max_plain_normal_cells: int = 2048  # in a call of rand that NumPy always draws, as a hot loop may draw the same
    min_threaded_fourier_cells: int = 1 << 20  # below which importing SciPy costs more than it saves
    min_sorted_part: int = 100_000  # numbers, worth handing to another thread

    # Machine code.
    native_chunk_work: int = 4_000  # nanoseconds, worth handing to a thread that is watching for them
    batch_bytes: int = 16 << 20  # in the results of the lops that run in one call

    # Products.
    unpacked_rows: int = 16  # on the left, up to which the right operand is read where it lies
    product_run_bytes: int = 2048  # of a row of the left operand, for first-level cache; twice without AVX-512
    product_block_bytes: int = 400_000  # of the right operand, for second-level cache; half without AVX-512

    # Fused loops and growing matrices.
    fused_chunk_cells: int = 100_000  # worth handing to another thread in NumPy
    max_fused_chunks: int = 32  # of one loop
    numpy_tile_cells: int = 12_288  # that NumPy evaluates at a time, so that temporaries stay in cache
    min_held_line_cells: int = 200  # from which a stencil pays for a call on each line, and works in place
    min_held_bytes: int = 12 << 20  # a smaller matrix and its spare stay in cache, which beats copying each line
    least_spare_cells: int = 256  # of room behind a matrix that grows
    most_spare_cells: int = 1 << 27  # until they are used they take addresses, and no memory

    # Row tiles.
    min_tiled_cells: int = 200_000  # in a group's widest matrix; anything smaller stays in cache as it is
    min_tiled_loop_rows: int = 64  # of a fused loop that joins a group
    min_tiled_narrow_rows: int = 256  # of a narrow product that does
    min_tiled_product_rows: int = 2048  # of any other product
    tiled_tallness: float = 4  # how many times longer than its other two sides a product's tiled side must be
    quadratic_ratio: int = 8  # how many times both long sides of a product must exceed its third, as in attention
    narrow_product_columns: int = 24  # on one side of a product, which is then bound by memory
    max_narrow_operand_cells: int = 200_000  # in the matrix of a narrow product that every tile meets
    row_tile_bytes: int = 96 << 10  # so that a tile stays in cache from stage to stage
    wide_tile_rows: int = 192  # for a wide product, as each tile reads all of its other operand
    max_partial_cells: int = 1 << 24  # in all chunks' copies of sums over rows; beyond it there are fewer chunks
    min_masked_columns: int = 256  # from which tiles leave out those that a mask hides
    masked_step: int = 64  # columns that they leave out at a time, at least
    max_untiled_cells: int = 1 << 22  # that a group may store, before it is compiled, where tiles would do

    # Convolution.
    direct_block_bytes: int = 220_000  # of packed images; with a filter panel they stay in second-level cache
    direct_min_tiles_per_block: int = 32  # that share each panel of filters once it has been fetched
    direct_products_per_tile: int = 448  # in the filters' gradient; such a panel stays in first-level cache
    depthwise_task_cells: int = 50_000  # worth handing to another thread
    winograd_block_patches: int = 16  # that are transformed and multiplied together, at most
    winograd_task_bytes: int = 2_400_000  # of a block that one thread has to itself
    winograd_shared_bytes: int = 6 << 20  # of one that the threads share, in third-level cache

    # The GPU.
    gpu_graph_launches: int = 8  # from which a repeating batch becomes a graph
    gpu_scratch_bytes: int = 512 << 20  # the most that a kernel's temporaries should take
    gpu_band_cells: int = 1 << 24  # of a matrix of pairs that exist at a time; so many keep any card busy
    gpu_long_row_cells: int = 16_384  # beyond which one block of threads for each row is too few,
    gpu_min_long_rows: int = 256  # unless there are so many rows
    gpu_staging_bytes: int = 32 << 20  # of pinned host memory, which uploads pass through
    min_gpu_reordering_saving: int = 1 << 30  # multiply-adds, which take as long as the launches of the check
    max_unverified: int = 1024  # checks on cells, at which the host waits for their outcomes
    max_fetched_tape: int = 32  # entries, up to which work whose value is asked for may run apart from the rest
    max_fetched_cells: int = 64  # in each matrix of such work, for it to move from the GPU to the host

    # Sparse matrices.
    min_sparse_cells: int = 1 << 20  # below this, dense work costs less than loading SciPy
    sparse_saving: int = 8  # how many times smaller the sparse form must be
    sparse_saving_if_huge: int = 2  # the same where memory matters more than speed
    sparse_zeros_cells: int = 1 << 24  # from which a matrix of zeros stays sparse under sparse writes
    always_sparse_zeros_cells: int = 1 << 30  # and under any writes
    hot_sparse_terms: int = 20_000_000  # SciPy and NumPy need about as long for these as loading the compiler
    sparse_part_terms: int = 500_000  # of a product, worth handing to another thread
    max_sparse_parts: int = 16  # of one product
    sparse_panel_bytes: int = 256  # of a dense row, that the machine code keeps in registers
    transposing_width: int = 16  # dense columns, from which a product may convert its sparse factor
    sparse_strip_terms: int = 1 << 24  # by which a product of two sparse matrices grows between memory checks
    masked_chunk_cells: int = 1 << 16  # evaluated at a time, so that temporaries stay in cache
    scans_per_transpose: int = 8  # what transposing a sparse array costs
    sparse_edit_cost: int = 16  # cells or rows of an array that are rebuilt in the time of one edit in Python
    min_sparse_edits: int = 4096  # that may wait, however small the array
    sparse_rand_margin: int = 4  # standard deviations allowed for in the count of a block with few cells

    # Hot loops. A unit of work is about one interpreted statement on scalars.
    hot_loop_work: int = 2_000_000  # about as long as loading the compiler and compiling take
    quick_loop_lines: int = 8_000  # of LLVM IR, up to which that holds
    copied_cells_per_work: int = 256  # that understates a copy, as the interpreter may have needed it too

    # Parallel loops. Seconds are counted, never timed.
    parfor_warm_up_seconds: float = 0.35  # until then code may be uncompiled, so turns say little of later ones
    parfor_sample_seconds: float = 0.1  # of warm turns, from which the rest is judged
    parfor_long_turn_seconds: float = 0.6  # a first turn that takes longer is not waited for
    parfor_least_rest_seconds: float = 1.0  # pays for starting workers
    parfor_least_turn_seconds: float = 1e-4  # pays for merging a turn's results
    parfor_stretch_seconds: float = 0.25  # of consecutive turns that one worker takes
    parfor_longest_task_seconds: float = 30.0  # each task warms up anew, so they are few
    parfor_trial_task_seconds: float = 1.0  # of the first tasks, which show whether workers pay
    parfor_seconds_per_byte: float = 2e-9  # sent to a worker or back
    parfor_seconds_per_change: float = 1e-5  # that is merged into a result
    parfor_least_merging_seconds: float = 0.1  # that are worth giving up for
    parfor_worker_bytes: int = 150 << 20  # that a worker takes before it has any data
    dependency_pairs_tried: int = 1024  # of the accesses to one variable, roughly

    # Partitioned matrices and the cluster.
    never_partitioned_bytes: int = 256 << 20  # a smaller matrix stays whole, unless --memory says otherwise
    min_block_bytes: int = 1 << 20  # so that a block is worth a task
    max_block_bytes: int = 64 << 20  # however much memory there is
    crumbs_per_block: int = 64  # a piece this many times smaller than the smallest block is not worth a task
    max_lineage_passes: int = 16  # after which blocks are saved
    cluster_connect_seconds: int = 10  # that reaching the scheduler may take
    cluster_silence_seconds: int = 20  # after which a scheduler that does not answer counts as lost
    cluster_no_worker_seconds: int = 60  # that a run waits for a worker when there is none

    # Files.
    first_text_chunk_bytes: int = 1 << 16  # small, as the start of a file may be all that is wanted
    text_chunk_bytes: int = 1 << 22  # that are read at a time after that
    arrow_parsing_bytes: int = 1 << 19  # of a text file, below which importing Arrow costs more than it saves
    arrow_formatting_numbers: int = 100_000  # the same for numbers that are written
    arrow_hashed_cells: int = 100_000  # in a column whose distinct values are looked for
    tensor_chunk_cells: int = 1 << 17  # that are read and converted at a time, so that they stay in cache
    max_onnx_bytes: int = 2_000_000_000  # of weights inside the file, which as a whole must stay under 2 GiB
    hub_commit_seconds: int = 60  # for which a branch on the hub is taken to name the same commit
    max_source_depth: int = 200  # files that source each other, each on Python's stack
    max_cache_section_bytes: int = 200_000_000  # on disk, beyond which old entries go
    max_cache_section_entries: int = 2000  # the same in files

    # The watch on memory.
    first_memory_pause_seconds: float = 0.1  # so that a short run ends before the first look
    shortest_memory_pause_seconds: float = 0.01  # between two looks, however little is free

    # Dry runs.
    dry_max_statements: int = 200_000  # that are followed in all
    dry_max_loop_statements: int = 60_000  # of one loop
    dry_max_scalar_statements: int = 6_000  # of a loop that does no matrix work
    dry_max_entries_copied: int = 500_000  # a list that holds itself twice doubles with each turn
    dry_max_turns: int = 3  # of a loop that does matrix work
    dry_max_light_turns: int = 1000  # of a loop that goes through lists, or does no matrix work

    # Ctrl-C, progress bars and profiles.
    pause_loop_seconds: float = 1.0  # how long a loop runs before Ctrl-C stops between its iterations
    progress_delay_seconds: float = 1.5  # how long a loop runs before it gets a bar
    max_trace_slices: int = 200_000  # when a trace has more, its shortest half goes
    negligible_profile_share: float = 0.001  # of the whole run; a line that takes less is not listed


THRESHOLDS = Thresholds()
