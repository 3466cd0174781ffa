#include "pipeline/pipelines.hpp"

#include "base/failure.hpp"

namespace heddle::detail {

Pipelines::~Pipelines() {
  for (const Pipeline& pipeline : all_) memories_.pinned_bytes -= pipeline.pinned_bytes();
}

Pipeline& Pipelines::of(const DeviceMemory& memory) {
  const auto found = std::ranges::find_if(all_, [&](const Pipeline& each) { return each.serves(memory); });
  if (found != all_.end()) return *found;
  if (start_polling_ && !completions_.is_closed()) start_polling_();
  start_polling_ = nullptr;
  Pipeline& made = all_.emplace_back(memory, completions_, ended_, memories_.staged_bytes);
  memories_.pinned_bytes += made.pinned_bytes();
  return made;
}

void Pipelines::bind(Request& request) {
  Buffer& buffer = request.buffer;
  if (buffer.pieces.empty()) {
    if (!holds({buffer.data, buffer.length})) return;
    request.needs_reset = true;
    buffer.pieces.push_back({buffer.data, buffer.length, 0});
  }
  for (Piece& piece : buffer.pieces) {
    const Range range = Range::of({piece.data, piece.length});
    const std::shared_ptr<const DeviceMemory> memory = memories_.find(range);
    if (!memory) continue;
    memory->require_whole(range);
    if (!memory->can_be_copied() && buffer.pieces.size() != 1)
      throw Error(needs_card_failure("a message from or into a list is copied"));
    if (buffer.pipeline && !buffer.pipeline->serves(*memory))
      raise(Code::invalid_argument, "the pieces of one message are on more than one GPU");
    buffer.pipeline = &of(*memory);
    piece.is_on_device = true;
  }
}

std::size_t Pipelines::poll() noexcept {
  for (Pipeline& pipeline : all_) pipeline.poll();
  return ended_.tell_all();
}

Status Pipelines::land_puts() noexcept {
  Status first_fault;
  for (Pipeline& pipeline : all_) {
    if (Status fault = pipeline.land_puts(); first_fault.ok()) first_fault = std::move(fault);
  }
  return first_fault;
}

void Pipelines::finish() noexcept {
  for (Pipeline& pipeline : all_) pipeline.wait();
  ended_.tell_all();
}

}  // namespace heddle::detail
