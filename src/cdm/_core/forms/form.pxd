from libc.stdint cimport uint64_t

from cdm._core.isa cimport MR, Kernels, RealKernels

ctypedef fused real:
    float
    double


cdef struct Tile:
    Py_ssize_t row       # the first query
    Py_ssize_t column    # the first entry
    int rows             # 1 to MR
    int columns          # 1 to NR
    char* panel          # the form's panel_bytes for these columns, as `load` left them
    char* work           # the form's work_bytes for this thread, zero when a scan starts
    char* out            # scores in the form's type; each row has room for NR
    Py_ssize_t stride    # of out, in scores: always NR under `select`
    uint64_t hits[MR]    # bit c of hits[r]: score (r, c) is stored and wanted
    bint halted          # set by a form or a sink to end the scan early


cdef class Holder:
    cdef list held
    # Keep `array` alive and return its memory, after checking its type, shape and layout. A
    # misaligned input is copied.
    cdef void* hold(self, array, dtype, tuple shape, bint writes=*) except? NULL
    # The memory of a new array, filled with `value`, that lives as long as this object.
    cdef void* make(self, tuple shape, dtype, value=*) except? NULL


cdef class Form(Holder):
    cdef readonly Py_ssize_t first_row, first_column, n_rows, n_columns
    cdef readonly bint wide      # scores are double, not float
    cdef readonly double cost    # of one score, in multiply-adds; it sizes the slabs
    cdef int itemsize
    cdef Py_ssize_t panel_bytes, work_bytes   # multiples of 64
    cdef const Kernels* variant
    cdef const RealKernels* kernels

    cdef int describe(self, Py_ssize_t n_rows, Py_ssize_t n_columns, dtype, double cost) except -1
    # Optional: prepare tile.panel for the tile's columns. Many tiles of rows then share it.
    cdef void load(self, Tile* tile) noexcept nogil
    # Store every score of the tile. Columns past tile.columns may get any number.
    cdef void fill(self, Tile* tile) noexcept nogil
    # Optional: set tile.hits at least where a score reaches its row's floor, and store the scores
    # so marked. False means that there are none.
    cdef bint select(self, Tile* tile, const double* floors) noexcept nogil
    cdef double pair(self, char* work, Py_ssize_t row, Py_ssize_t column) noexcept nogil
    # For a form that only maps the scores of another: what becomes of a score of the innermost.
    cdef double after(self, double score, Py_ssize_t row, Py_ssize_t column) noexcept nogil
    # Optional: a hint that `pair` will soon be called.
    cdef void expect(self, Py_ssize_t row, Py_ssize_t column) noexcept nogil


cdef inline Py_ssize_t whole_lines(Py_ssize_t size) noexcept nogil:
    return (size + 63) // 64 * 64


cdef inline char* next_line(char* address) noexcept nogil:
    return address + (-<size_t>address & 63)


cdef inline double read(const void* values, Py_ssize_t position, bint wide) noexcept nogil:
    return (<const double*>values)[position] if wide else (<const float*>values)[position]


cdef inline void write(void* values, Py_ssize_t position, bint wide, double value) noexcept nogil:
    if wide:
        (<double*>values)[position] = value
    else:
        (<float*>values)[position] = <float>value


cdef inline uint64_t first_bits(Py_ssize_t count) noexcept nogil:
    if count <= 0:
        return 0
    return ~(<uint64_t>0) if count >= 64 else ((<uint64_t>1) << count) - 1


# Whether `dtype` is float64 rather than float32. Any other is an error.
cdef bint is_wide(dtype) except -1
