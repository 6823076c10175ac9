// Combining runs of channels, as in a softmax. TEAM lanes share each run: 1, or a whole warp where runs are long.
#include "epilogue.cuh"

extern "C" __global__ void __launch_bounds__(THREADS) reduce(const Arguments a) {
  const unsigned index = blockIdx.x * (THREADS / TEAM) + threadIdx.x / TEAM, member = threadIdx.x % TEAM;
  if (index >= a.images * Output::PIXELS * Output::CHANNELS) return;
  const int pixel = index / Output::CHANNELS, run = index % Output::CHANNELS;
  const int start = a.input1.read(0, 0, 0, run), end = a.input1.read(0, 0, 0, run + 1);

  float total = Combine::neutral();
  for (int c = start + member; c < end; c += TEAM) total = Combine()(total, a.input0.load<1>(pixel, c)[0]);
  finish(a, pixel, run, {across_lanes<TEAM>(total, Combine())}, member == 0);
}
