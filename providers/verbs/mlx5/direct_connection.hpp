// Posting on the direct path.
//
// Nearly every WQE goes into blocks that the send window has reserved: there it needs no signal, cannot cross the end
// of the ring, and the connection is known to work. The first WQE beyond them checks all that, and reserves more.
// Nothing is reserved behind a UMR, so only that first WQE need ask whether it owes a fence.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "connection.hpp"
#include "mlx5/send_ring.hpp"
#include "mlx5/takeover.hpp"
#include "mlx5/umr.hpp"
#include "transport.hpp"

namespace heddle::verbs::mlx5 {

class DirectConnection final : public Connection {
 public:
  /// Throws `Failure`.
  DirectConnection(Transport& transport, ThreadDomain& domain, void* owner)
      : Connection(transport, owner), ring_(domain.take_ring(queue_pair(), queues().shape())) {}

  [[gnu::always_inline]] heddle_result inject(heddle_header header, const void* payload, std::size_t length,
                                              std::uint32_t flags) noexcept {
    if (length > block_size - send_data_offset || window().reserved() == 0)
      return inject_blocks(header, payload, length, flags);
    return post_reserved(1, flags, [&](Place wqe) __attribute__((always_inline)) {
      put_data(begin_send(wqe, header, length), payload, length);
    });
  }

  [[gnu::always_inline]] heddle_result inject_pair(heddle_header header, const void* first, std::size_t first_length,
                                                   const void* second, std::size_t second_length) noexcept {
    const std::size_t length = first_length + second_length;
    const std::uint32_t blocks = blocks_for(send_data_offset + length);
    if (blocks > window().reserved()) [[unlikely]]
      return inject_unreserved(header, first, first_length, second, second_length, 0);
    return post_reserved(blocks, 0, [&](Place wqe) __attribute__((always_inline)) {
      put_data(put_data(begin_send(wqe, header, length), first, first_length), second, second_length);
    });
  }

  [[gnu::always_inline]] heddle_result inject_write(const void* data, std::size_t length, std::uint64_t address,
                                                    std::uint64_t key, std::uint32_t flags) noexcept {
    if (length > longest_one_block_write || window().reserved() == 0)
      return inject_write_blocks(data, length, address, key, flags);
    return post_reserved(1, flags, [&](Place wqe) __attribute__((always_inline)) {
      put_data(begin_write(wqe, address, key, length), data, length);
    });
  }

  std::size_t inject_writes(std::span<const heddle_short_write> writes, std::size_t longest) noexcept {
    std::size_t taken = 0;
    for (std::size_t more = 1; taken < writes.size() && more != 0; taken += more) {
      if (writes[taken].length - 1 >= longest) break;
      more = post_writes(writes.subspan(taken));
    }
    ring();
    return taken;
  }

  [[gnu::always_inline]] heddle_result send(const heddle_work& work) noexcept {
    return post_signalled(work, [](DirectConnection& self, Place wqe, const heddle_work& it) {
      put_pointer(put_control(wqe.block, self.send_, wqe.index), it.data, it.length, it.registration->local_key);
    });
  }

  [[gnu::always_inline]] heddle_result write(const heddle_work& work) noexcept {
    return transfer<&DirectConnection::write_>(work);
  }
  /// The result of a read is never scattered to its CQE, since the queue pair neither signals all nor asks for that.
  [[gnu::always_inline]] heddle_result read(const heddle_work& work) noexcept {
    return transfer<&DirectConnection::read_>(work);
  }

  /// The device stores the old value as it does the result of a read, and in the host's byte order.
  heddle_result atomic(const heddle_work& work, heddle_atomic_kind kind, std::uint64_t operand,
                       std::uint64_t expected) noexcept {
    return post_signalled(work, [=](DirectConnection& self, Place wqe, const heddle_work& it) {
      const bool adds = kind == HEDDLE_ATOMIC_FETCH_ADD;
      const Control control(self.number(), adds ? MLX5_OPCODE_ATOMIC_FA : MLX5_OPCODE_ATOMIC_CS, 4, true);
      std::byte* at = put_remote(put_control(wqe.block, control, wqe.index), it.remote_address, it.remote_key);
      put_pointer(put_operands(at, operand, adds ? 0 : expected), it.data, sizeof operand, it.registration->local_key);
    });
  }

  heddle_result flush(void* context) noexcept { return read(flush_work(context)); }

  void ring() noexcept override { ring_.ring(window().head()); }

 private:
  static constexpr std::size_t longest_one_block_write = block_size - write_data_offset;

  /// Where a WQE starts.
  struct Place {
    std::byte* block;
    std::uint32_t index;
  };

  Place next_place() noexcept { return {ring_.block(window().head()), window().head()}; }
  void reserve() noexcept { window().reserve(ring_.blocks_from(window().head())); }

  // Inline WQEs.

  // These two write the start of a WQE, which is within its first block, and return where its data goes.
  std::byte* begin_send(Place wqe, heddle_header header, std::size_t length) noexcept {
    put_header(wqe.block + send_data_offset - sizeof header, header);
    put_inline_length(put_control(wqe.block, inline_send_, wqe.index), sizeof header + length);
    set_units(wqe.block, units_for(send_data_offset + length));
    return wqe.block + send_data_offset;
  }

  std::byte* begin_write(Place wqe, std::uint64_t address, std::uint64_t key, std::size_t length) noexcept {
    std::byte* at = put_remote(put_control(wqe.block, inline_write_, wqe.index), address, key);
    set_units(wqe.block, units_for(write_data_offset + length));
    return put_inline_length(at, length);
  }

  template <class Build>
  [[gnu::always_inline]] heddle_result post_reserved(std::uint32_t blocks, std::uint32_t flags, Build build) noexcept {
    const Place wqe = next_place();
    window().push_unsignalled(blocks);
    build(wqe);
    ring_.submit(wqe.block, blocks, wqe.index + blocks, flags);
    return HEDDLE_OK;
  }

  template <class Build>
  [[gnu::always_inline]] heddle_result post_unreserved(std::uint32_t blocks, std::uint32_t flags,
                                                       Build build) noexcept {
    const bool signalled = blocks > window().unsignalled_room();
    if (const heddle_result admitted = signalled ? admit() : HEDDLE_OK; admitted != HEDDLE_OK) return admitted;
    const Place wqe = next_place();
    build(wqe);
    push(wqe, blocks, signalled);
    submit_unreserved(wqe, blocks, flags);
    return HEDDLE_OK;
  }

  [[gnu::always_inline]] void submit_unreserved(Place wqe, std::uint32_t blocks, std::uint32_t flags) noexcept {
    fence_if_owed(wqe.block);
    if (blocks <= ring_.blocks_from(wqe.index)) {
      ring_.submit(wqe.block, blocks, window().head(), flags);
    } else {
      ring_.submit_for_fetch(wqe.block, window().head(), flags);
    }
  }

  /// For an inline WQE that may lie beyond the reserved blocks.
  void push(Place wqe, std::uint32_t blocks, bool signalled) noexcept {
    if (signalled) {
      set_signalled(wqe.block);
      window().push_signalled(blocks, nullptr);
    } else {
      window().push_unsignalled(blocks);
    }
    reserve();
  }

  [[gnu::noinline]] heddle_result inject_blocks(heddle_header header, const void* payload, std::size_t length,
                                                std::uint32_t flags) noexcept {
    const std::uint32_t blocks = blocks_for(send_data_offset + length);
    if (blocks > window().reserved()) [[unlikely]]
      return inject_unreserved(header, payload, length, nullptr, 0, flags);
    return post_reserved(blocks, flags, [&](Place wqe) __attribute__((always_inline)) {
      put_data(begin_send(wqe, header, length), payload, length);
    });
  }

  [[gnu::noinline]] heddle_result inject_unreserved(heddle_header header, const void* first, std::size_t first_length,
                                                    const void* second, std::size_t second_length,
                                                    std::uint32_t flags) noexcept {
    const std::size_t length = first_length + second_length;
    return post_unreserved(blocks_for(send_data_offset + length), flags, [&](Place wqe) __attribute__((always_inline)) {
      std::byte* at = ring_.put_wrapping(begin_send(wqe, header, length), first, first_length);
      if (second_length != 0) ring_.put_wrapping(at, second, second_length);
    });
  }

  [[gnu::noinline]] heddle_result inject_write_blocks(const void* data, std::size_t length, std::uint64_t address,
                                                      std::uint64_t key, std::uint32_t flags) noexcept {
    const std::uint32_t blocks = blocks_for(write_data_offset + length);
    if (blocks > window().reserved()) [[unlikely]]
      return inject_write_unreserved(data, length, address, key, flags);
    return post_reserved(blocks, flags, [&](Place wqe) __attribute__((always_inline)) {
      put_data(begin_write(wqe, address, key, length), data, length);
    });
  }

  [[gnu::noinline]] heddle_result inject_write_unreserved(const void* data, std::size_t length, std::uint64_t address,
                                                          std::uint64_t key, std::uint32_t flags) noexcept {
    return post_unreserved(blocks_for(write_data_offset + length), flags,
                           [&](Place wqe) __attribute__((always_inline)) {
                             ring_.put_wrapping(begin_write(wqe, address, key, length), data, length);
                           });
  }

  // Batches of writes.

  /// Posts the first write, and perhaps some more, without a doorbell. Returns how many.
  std::size_t post_writes(std::span<const heddle_short_write> writes) noexcept {
    const heddle_short_write& first = writes.front();
    const std::size_t length = first.length;
    if (length < 4 || length > longest_one_block_write || writes.size() == 1 || writes[1].length != length) {
      return inject_write(first.data, length, first.remote_address, first.remote_key, HEDDLE_POST_MORE) == HEDDLE_OK;
    }
    if (length > 16) return post_equal_writes<16>(writes);
    return length >= 8 ? post_equal_writes<8>(writes) : post_equal_writes<4>(writes);
  }

  /// Posts the leading writes of one length, from `Width` to twice that, as far as the window and the end of the ring
  /// allow. Their WQEs differ only in index, address and data. If a signal falls due among them, it goes on the last.
  template <std::size_t Width>
  [[gnu::noinline]] std::size_t post_equal_writes(std::span<const heddle_short_write> writes) noexcept {
    Place wqe = next_place();
    const std::uint32_t start = wqe.index;
    const std::uint32_t unsignalled = window().unsignalled_room();
    auto room = static_cast<std::uint32_t>(std::min<std::size_t>(writes.size(), ring_.blocks_from(start)));
    if (room > unsignalled) {
      if (admit() != HEDDLE_OK) return 0;
      room = std::min(room, window().room());
    }
    const std::size_t length = writes.front().length;
    const Control control(number(), MLX5_OPCODE_RDMA_WRITE, units_for(write_data_offset + length), false);
#pragma GCC unroll 2
    for (const heddle_short_write& write : writes.first(room)) {
      if (write.length != length) [[unlikely]]
        break;
      std::byte* at = put_remote(put_control(wqe.block, control, wqe.index), write.remote_address, write.remote_key);
      copy_both_ends<Width>(put_inline_length(at, length), static_cast<const std::byte*>(write.data), length);
      wqe = {wqe.block + block_size, wqe.index + 1};
    }
    const std::uint32_t count = wqe.index - start;
    const Place last{wqe.block - block_size, wqe.index - 1};
    window().push_unsignalled(count - 1);
    push(last, 1, count > unsignalled);
    fence_if_owed(ring_.block(start));
    ring_.submit_for_fetch(last.block, window().head(), HEDDLE_POST_MORE);
    return count;
  }

  // WQEs that point to their data. Each has one block, and is signalled. `build` is handed the connection and the work,
  // so that it need capture nothing, and the rare case stays a plain jump.

  template <class Build>
  [[gnu::always_inline]] heddle_result post_signalled(const heddle_work& work, Build build) noexcept {
    if (window().reserved() == 0) [[unlikely]]
      return admit_and_post(work, build);
    return post_admitted(work, build);
  }

  template <class Build>
  [[gnu::noinline]] heddle_result admit_and_post(const heddle_work& work, Build build) noexcept {
    if (const heddle_result admitted = admit(); admitted != HEDDLE_OK) return admitted;
    post_and_reserve(work, build);
    return HEDDLE_OK;
  }

  template <class Build>
  [[gnu::always_inline]] void post_and_reserve(const heddle_work& work, Build build) noexcept {
    post_admitted(work, [&](DirectConnection& self, Place wqe, const heddle_work& it) __attribute__((always_inline)) {
      build(self, wqe, it);
      self.fence_if_owed(wqe.block);
    });
    reserve();
  }

  template <class Build>
  [[gnu::always_inline]] heddle_result post_admitted(const heddle_work& work, Build build) noexcept {
    const Place wqe = next_place();
    window().push_signalled(1, work.context);
    build(*this, wqe, work);
    ring_.submit(wqe.block, 1, wqe.index + 1, work.flags);
    return HEDDLE_OK;
  }

  template <const Control DirectConnection::* Kind>
  [[gnu::always_inline]] heddle_result transfer(const heddle_work& work) noexcept {
    return post_signalled(work, [](DirectConnection& self, Place wqe, const heddle_work& it) {
      std::byte* at = put_remote(put_control(wqe.block, self.*Kind, wqe.index), it.remote_address, it.remote_key);
      put_pointer(at, it.data, it.length, it.registration->local_key);
    });
  }

  void post_marker() noexcept override {
    post_and_reserve({}, [](DirectConnection& self, Place wqe, const heddle_work&) {
      put_remote(put_control(wqe.block, Control(self.number(), MLX5_OPCODE_RDMA_WRITE, 2, true), wqe.index), 0, 0);
    });
  }

  // Memory windows.

  heddle_result post_bind(const Binding& binding, std::uint32_t flags) noexcept override {
    const heddle_result result =
        post_unreserved(bind_blocks, flags, [&](Place wqe) { put_bind({ring_, wqe.index, number()}, binding); });
    if (result == HEDDLE_OK) owe_fence();
    return result;
  }

  heddle_result post_invalidate(std::uint32_t key, void* context) noexcept override {
    if (const heddle_result admitted = admit(); admitted != HEDDLE_OK) return admitted;
    const Place wqe = next_place();
    put_invalidate({ring_, wqe.index, number()}, key);
    set_signalled(wqe.block);
    window().push_signalled(invalidate_blocks, context);
    submit_unreserved(wqe, invalidate_blocks, 0);
    owe_fence();
    return HEDDLE_OK;
  }

  void owe_fence() noexcept {
    owes_fence_ = true;
    window().reserve(0);
  }

  void fence_if_owed(std::byte* wqe) noexcept {
    if (!owes_fence_) [[likely]]
      return;
    owes_fence_ = false;
    add_small_fence(wqe);
  }

  void post_probe() noexcept override { flush(nullptr); }

  SendRing ring_;
  bool owes_fence_ = false;
  const Control inline_send_{number(), MLX5_OPCODE_SEND, 0, false};
  const Control inline_write_{number(), MLX5_OPCODE_RDMA_WRITE, 0, false};
  const Control send_{number(), MLX5_OPCODE_SEND, 2, true};
  const Control write_{number(), MLX5_OPCODE_RDMA_WRITE, 3, true};
  const Control read_{number(), MLX5_OPCODE_RDMA_READ, 3, true};
};

}  // namespace heddle::verbs::mlx5
