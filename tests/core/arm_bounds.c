/* Print the Arm variants that this processor runs, and fail if a sum differs from a plain one. */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels.h"

enum { MOST_WORDS = 80 };

static int agrees(const cdm_kernels *variant, int rows, int words) {
    static _Alignas(64) uint8_t entries[NR * 4 * MOST_WORDS], panel[NR * 4 * MOST_WORDS];
    static int8_t queries[MR * 4 * MOST_WORDS];
    static float zeros[NR], ones[NR], out[MR * NR];
    int32_t slacks[MR], factors[MR] = {0};
    int64_t row_of[MR];
    double floors[MR];
    uint64_t hits[MR] = {0};
    for (size_t i = 0; i < sizeof entries; i++) entries[i] = 1 + rand() % 255;
    for (size_t i = 0; i < sizeof queries; i++) queries[i] = rand() % 255 - 127;
    for (int c = 0; c < NR; c++) ones[c] = 1;
    for (int r = 0; r < MR; r++) row_of[r] = MR - 1 - r, slacks[r] = 7 * r, floors[r] = 0.5;
    variant->real[0].pack(entries, NR, words, NULL, NULL, panel);
    cdm_bound job = {.row_of = row_of, .rows = rows, .panel = panel, .words = words,
                     .panel_words = words, .queries = queries, .factors = factors,
                     .slacks = slacks, .row_steps = ones, .row_errors = zeros,
                     .row_biases = zeros, .n_groups = 1, .column_steps = ones,
                     .column_lengths = zeros, .column_biases = zeros, .out = out};
    variant->bound_above(&job, floors, hits);
    for (int r = 0; r < rows; r++) {
        for (int c = 0; c < NR; c++) {
            int sum = slacks[row_of[r]], hit = hits[r] >> c & 1;
            for (int k = 0; k < 4 * words; k++) {
                sum += queries[row_of[r] * 4 * words + k] * (entries[c * 4 * words + k] - 128);
            }
            if (hit != (sum > 0) || (hit && out[r * NR + c] != sum)) return 0;
        }
    }
    return 1;
}

static int codes_agree(const cdm_kernels *variant, int width) {
    uint8_t codes[5 * 4 * MOST_WORDS];
    int16_t query[4 * MOST_WORDS];
    uint32_t out[8];
    for (size_t i = 0; i < sizeof codes; i++) codes[i] = rand();
    for (int k = 0; k < width; k++) query[k] = rand() % 20001 - 10000;
    variant->code_products(query, codes, width, NULL, 5, out);
    for (int j = 0; j < 5; j++) {
        for (int k = 0; k < width; k++) {
            out[j] -= query[k / 2 + k % 2 * width / 2] * codes[j * width + k];
        }
        if (out[j]) return 0;
    }
    return 1;
}

static int sketches_agree(const cdm_kernels *variant) {
    enum { BYTES = 12, SIZE = BYTES * SKETCH_BLOCK };
    uint8_t block[SIZE + 8 * SKETCH_BLOCK] = {0}, tables[32 * BYTES];
    const cdm_visit visits[1 + VISITS_AHEAD] = {{0}};
    const cdm_sketches job = {.blocks = block, .bytes = BYTES, .tables = tables, .step = 1};
    const float scale = 1;
    cdm_candidate found[SKETCH_BLOCK];
    for (int i = 0; i < SIZE; i++) block[i] = rand(), tables[i] = rand() % (TABLE_LIMIT + 1);
    for (int slot = 0; slot < SKETCH_BLOCK; slot++) memcpy(block + SIZE + 4 * slot, &scale, 4);
    if (variant->scan_sketches(&job, visits, 1, found) != SKETCH_BLOCK) return 0;
    for (int slot = 0; slot < SKETCH_BLOCK; slot++) {
        int sum = 0;
        for (int byte = 0; byte < BYTES; byte++) {
            const int bits = block[byte * SKETCH_BLOCK + slot % 8 * 4 + slot / 8];
            sum += tables[32 * byte + bits % 16] + tables[32 * byte + 16 + bits / 16];
        }
        if (found[slot].place != slot || found[slot].bound != sum) return 0;
    }
    return 1;
}

int main(void) {
    for (int position = 0; cdm_runnable(position); position++) {
        const cdm_kernels *variant = cdm_runnable(position);
        puts(variant->name);
        for (int width = 8; width <= 4 * MOST_WORDS; width += 8) {
            if (!codes_agree(variant, width) || !sketches_agree(variant)) return 1;
        }
        for (int rows = 1; rows <= MR && !variant->short_sums; rows++) {
            for (int words = 2; words <= MOST_WORDS; words += 6) {
                if (!agrees(variant, rows, words)) return 1;
            }
        }
    }
    return 0;
}
