// The order in which the mlx5 path gives its receive slots back, as a device that follows the links sees it.
#include <doctest/doctest.h>

#include <array>
#include <deque>
#include <random>
#include <vector>

#include "mlx5/receive_list.hpp"

namespace heddle::verbs::mlx5 {
namespace {

class Follower {
 public:
  Follower() : list_(quietly()) {}

  [[nodiscard]] std::uint32_t count() const { return buffers_.slots; }
  [[nodiscard]] std::uint16_t posted() const { return be32toh(record_) - taken_; }

  void grow(std::uint32_t slots) {
    buffers_.slots += slots;
    list_.extend(buffers_);
    list_.publish();
  }

  std::uint16_t take() {
    if (posted() == 0 || is_held_.at(head_)) FAIL("WQE ", head_, " is not the device's");
    if (std::exchange(*slot_of(head_), std::byte{1}) != std::byte{}) FAIL("two WQEs have one slot");
    ++taken_;
    is_held_[head_] = true;
    const std::uint16_t index = std::exchange(head_, be16toh(wqes_[head_].link.next_wqe_index));
    jumps_ += head_ != index + 1 && head_ != 0;
    return index;
  }

  void complete(std::uint16_t index) {
    std::byte* const slot = slot_of(index);
    *slot = {};
    is_held_[index] = false;
    if (list_.recycle(index) != slot) FAIL("the message is in another slot");
    list_.publish();
  }

  /// Receives for so many laps, with `depth` messages under way that end in any order. Returns how often a link led
  /// neither to the next WQE nor to the first.
  std::size_t jumps_in(std::size_t laps, std::size_t depth) {
    jumps_ = 0;
    std::deque<std::uint16_t> filling;
    for (std::size_t message = 0; message < laps * 2 * count(); ++message) {
      filling.push_back(take());
      if (filling.size() < depth) continue;
      std::swap(filling.front(), filling[random_() % depth]);
      complete(filling.front());
      filling.pop_front();
    }
    for (const std::uint16_t index : filling) complete(index);
    return jumps_;
  }

 private:
  struct Wqe {
    mlx5_wqe_srq_next_seg link;
    mlx5_wqe_data_seg data;
  };

  std::byte* slot_of(std::uint16_t index) { return reinterpret_cast<std::byte*>(be64toh(wqes_[index].data.addr)); }

  ReceiveList quietly() {
    on_barrier = [](const std::string&) {};
    return {{.buf = wqes_.data(), .dbrec = &record_, .tail = 4095}, buffers_};
  }

  std::vector<Wqe> wqes_ = std::vector<Wqe>(4096);
  std::array<bool, 4096> is_held_{};
  __be32 record_ = 0;
  std::array<std::byte, 2048> is_filling_{};  // each slot is one of these bytes
  ReceiveBuffers buffers_{.start = is_filling_.data(), .slots = 256};
  ReceiveList list_;
  std::uint16_t head_ = 0;
  std::uint16_t taken_ = 0;
  std::size_t jumps_ = 0;
  std::minstd_rand random_;
};

TEST_CASE_FIXTURE(Follower, "WQEs that complete out of order are posted again in order") {
  CHECK(jumps_in(150, 1) == 0);  // past the wrap of the counter
  CHECK(jumps_in(50, 16) == 0);
  CHECK(posted() == count());
}

TEST_CASE_FIXTURE(Follower, "a WQE that the device holds is passed over, and takes its place again afterwards") {
  for (const std::uint32_t place : {0U, 100U, 511U}) {
    std::uint16_t held = take();
    for (int left = 512; held != place && left != 0; --left) complete(std::exchange(held, take()));
    REQUIRE(held == place);
    CHECK(jumps_in(10, 1) <= 10);
    CHECK(posted() == count() - 1);
    complete(held);
    jumps_in(1, 1);
    CHECK(jumps_in(3, 1) == 0);
  }
}

TEST_CASE_FIXTURE(Follower, "a list that very many peers fill at once loses no slot, and is in order a lap later") {
  CHECK(jumps_in(50, 250) > 0);
  jumps_in(1, 1);
  CHECK(jumps_in(3, 8) == 0);
  CHECK(posted() == count());
}

TEST_CASE_FIXTURE(Follower, "a list that grows in mid-traffic posts its new slots at once, and returns to order") {
  for (std::uint32_t step = 0; count() < 2048; ++step) {
    for (std::uint32_t i = 0; i < step * 137; ++i) complete(take());
    const std::uint16_t held = take();
    grow(128);
    CHECK(posted() == count() - 1);
    complete(held);
  }
  jumps_in(2, 8);
  CHECK(jumps_in(2, 8) == 0);
}

}  // namespace
}  // namespace heddle::verbs::mlx5
