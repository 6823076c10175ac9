// Decoding and thresholding. Candidates are numbered through all heads; `gate`, `box` and `score` find the right one.

DEVICE bool passes(const Arguments& a, int image, int candidate) {
  return gate(a, image, candidate, 0)[0] > threshold(a, image)[0];
}

DEVICE void write_row(const Arguments& a, int image, int candidate, float* row, int lane) {
  if (lane == 0) {
    const Floats<BOX_COLUMNS> columns = box(a, image, candidate, 0);
    UNROLL for (int i = 0; i < BOX_COLUMNS; ++i) store_global(row + i, columns[i]);
  }
  for (int c = lane; c < Output::COLUMNS - BOX_COLUMNS; c += 32) {
    const float value = score(a, image, candidate, c)[0];
    store_global(row + BOX_COLUMNS + c, value > threshold(a, image)[0] ? value : 0.0f);
  }
}

#include "compact.cuh"
