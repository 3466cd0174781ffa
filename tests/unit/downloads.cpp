// Sharing the pinned chunks through which a GPU is read.
#include "pipeline/downloads.hpp"

#include "unit/fake_lane.hpp"

namespace heddle::detail {
namespace {

/// Its copies move nothing, and end at the next poll.
constexpr heddle_domain instant_domain{
    .open_queue =
        [](const heddle_gpu*, std::size_t length, heddle_copy_queue** queue, void** pinned, heddle_error*) {
          *queue = static_cast<heddle_copy_queue*>(*pinned = ::operator new(length));
          return HEDDLE_OK;
        },
    .close_queue = [](heddle_copy_queue* queue) { ::operator delete(queue); },
    .copy = [](heddle_copy_queue*, void*, const void*, std::size_t, heddle_error*) { return HEDDLE_OK; },
    .mark = [](heddle_copy_queue*, heddle_error*) { return HEDDLE_OK; },
    .pass_mark = [](heddle_copy_queue*, heddle_error*) { return HEDDLE_OK; },
};

class Reader final : public Driver {
 public:
  Reader(Completions& completions, std::size_t length) : completions_(completions), request_(*completions.begin(this)) {
    request_.needs_reset = true;
    request_.buffer.hold(Range{page_size(), page_size() + length}.bytes());
    request_.buffer.pieces.push_back({.data = request_.buffer.data, .length = length, .is_on_device = true});
  }
  Reader(const Reader&) = delete;
  Reader& operator=(const Reader&) = delete;
  ~Reader() {
    completions_.end(request_);
    completions_.pool.give_back(request_);
  }

  /// Takes all that is ready, and returns how much is left.
  std::size_t read(Downloads& downloads) {
    Buffer& buffer = request_.buffer;
    for (std::size_t taken = 1; taken != 0 && buffer.left() != 0; buffer.offset += taken)
      taken = downloads.read(request_).size();
    return buffer.left();
  }

 private:
  void withdraw(Request& /*request*/, const Status& /*why*/) noexcept override {}

  Completions& completions_;
  Request& request_;
};

}  // namespace

TEST_CASE("long reads that outrun the GPU do not keep the pinned chunks from a short one") {
  const FakeWorker worker;
  Completions& completions = worker.engine->completions;
  Reader first(completions, 100 * Downloads::chunk_size);
  Reader second(completions, 100 * Downloads::chunk_size);
  Reader last(completions, 8);
  EndedCopies ended;
  std::atomic<std::uint64_t> staged = 0;
  Downloads downloads(instant_domain, heddle_gpu{}, ended, completions.pool, staged);
  std::size_t left = 8;
  for (int polls = 0; polls < 4; ++polls) {
    CHECK(first.read(downloads) != 0);
    CHECK(second.read(downloads) != 0);
    left = last.read(downloads);
    downloads.poll();
    ended.tell_all();
  }
  CHECK(left == 0);
}

}  // namespace heddle::detail
