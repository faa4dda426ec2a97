/* Print the Arm variants that this processor runs, and fail if sdot's sums differ from plain ones. */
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

int main(void) {
    for (int position = 0; cdm_runnable(position); position++) {
        const cdm_kernels *variant = cdm_runnable(position);
        puts(variant->name);
        for (int rows = 1; rows <= MR && !variant->short_sums; rows++) {
            for (int words = 2; words <= MOST_WORDS; words += 6) {
                if (!agrees(variant, rows, words)) return 1;
            }
        }
    }
    return 0;
}
