// What a card needs to reach a GPU's memory directly. The calls throw `Failure`.
#pragma once

#include "gpu.hpp"

namespace heddle::cuda {

/// Returns the descriptor of a dmabuf that starts at the page of `data`.
int export_dmabuf(const Gpu& gpu, Address data, std::size_t length);

void flush_writes(const Gpu& gpu);

}  // namespace heddle::cuda
