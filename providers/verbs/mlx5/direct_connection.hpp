// Posting on the direct path.
#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include "connection.hpp"
#include "mlx5/send_ring.hpp"
#include "mlx5/takeover.hpp"
#include "transport.hpp"

namespace heddle::verbs::mlx5 {

class DirectConnection final : public Connection {
 public:
  /// Throws `Failure`.
  DirectConnection(Transport& transport, ThreadDomain& domain, void* owner)
      : Connection(transport, owner),
        ring_(domain.take_ring(queue_pair(), queues().shape())),
        shifted_number_(number() << 8) {}

  // A single word is the commonest payload, and with its length known most of the WQE is constant.

  [[gnu::always_inline]] heddle_result inject(heddle_header header, const void* payload, std::size_t length,
                                              std::uint32_t flags) noexcept {
    if (length != word || !window().fits_unsignalled(1)) [[unlikely]]
      return inject_short(header, payload, length, flags);
    return post_short(flags, [&](Place wqe) { put_short(begin_inline_send(wqe, header, word, false), payload, word); });
  }

  [[gnu::always_inline]] heddle_result inject_write(const void* data, std::size_t length, std::uint64_t address,
                                                    std::uint64_t key, std::uint32_t flags) noexcept {
    if (length != word || !window().fits_unsignalled(1)) [[unlikely]]
      return inject_write_short(data, length, address, key, flags);
    return post_short(flags,
                      [&](Place wqe) { put_short(begin_inline_write(wqe, address, key, word, false), data, word); });
  }

  std::size_t inject_writes(std::span<const heddle_short_write> writes, std::size_t longest) noexcept {
    std::size_t taken = 0;
    for (std::size_t more = 1; taken < writes.size() && more != 0; taken += more) {
      const heddle_short_write& next = writes[taken];
      if (next.length - 1 >= longest) break;
      more = next.length == word ? post_words(writes.subspan(taken))
                                 : inject_write_short(next.data, next.length, next.remote_address, next.remote_key,
                                                      HEDDLE_POST_MORE) == HEDDLE_OK;
    }
    ring();
    return taken;
  }

  heddle_result send(const heddle_work& work) noexcept {
    if (const heddle_result admitted = admit(); admitted != HEDDLE_OK) [[unlikely]]
      return admitted;
    const Place wqe = next_place();
    put_pointer(begin(wqe, MLX5_OPCODE_SEND, 2, true), work.data, work.length, work.registration->local_key);
    return submit(wqe, 1, true, work.context, work.flags);
  }

  heddle_result write(const heddle_work& work) noexcept { return transfer(MLX5_OPCODE_RDMA_WRITE, work); }
  /// The result of a read is never scattered to its CQE, since the queue pair neither signals all nor asks for that.
  heddle_result read(const heddle_work& work) noexcept { return transfer(MLX5_OPCODE_RDMA_READ, work); }

  /// The device stores the old value as it does the result of a read, and in the host's byte order.
  heddle_result atomic(const heddle_work& work, heddle_atomic_kind kind, std::uint64_t operand,
                       std::uint64_t expected) noexcept {
    if (const heddle_result admitted = admit(); admitted != HEDDLE_OK) [[unlikely]]
      return admitted;
    const bool adds = kind == HEDDLE_ATOMIC_FETCH_ADD;
    const Place wqe = next_place();
    std::byte* at = begin(wqe, adds ? MLX5_OPCODE_ATOMIC_FA : MLX5_OPCODE_ATOMIC_CS, 4, true);
    at = put_operands(put_remote(at, work.remote_address, work.remote_key), operand, adds ? 0 : expected);
    put_pointer(at, work.data, sizeof operand, work.registration->local_key);
    return submit(wqe, 1, true, work.context, work.flags);
  }

  heddle_result flush(void* context) noexcept { return read(flush_work(context)); }

  void ring() noexcept override { ring_.ring(window().head()); }

 private:
  static constexpr std::size_t word = 8;

  /// Where a WQE starts.
  struct Place {
    std::byte* block;
    std::uint32_t index;
  };

  void post_marker() noexcept override {
    const Place wqe = next_place();
    put_remote(begin(wqe, MLX5_OPCODE_RDMA_WRITE, 2, true), 0, 0);
    submit(wqe, 1, true, nullptr, 0);
  }

  heddle_result transfer(std::uint8_t opcode, const heddle_work& work) noexcept {
    if (const heddle_result admitted = admit(); admitted != HEDDLE_OK) [[unlikely]]
      return admitted;
    const Place wqe = next_place();
    std::byte* pointer = put_remote(begin(wqe, opcode, 3, true), work.remote_address, work.remote_key);
    put_pointer(pointer, work.data, work.length, work.registration->local_key);
    return submit(wqe, 1, true, work.context, work.flags);
  }

  [[gnu::noinline]] heddle_result inject_short(heddle_header header, const void* payload, std::size_t length,
                                               std::uint32_t flags) noexcept {
    if (length > block_size - send_data_offset || !window().fits_unsignalled(1))
      return inject_any(header, payload, length, flags);
    return post_short(flags,
                      [&](Place wqe) { put_short(begin_inline_send(wqe, header, length, false), payload, length); });
  }

  [[gnu::noinline]] heddle_result inject_write_short(const void* data, std::size_t length, std::uint64_t address,
                                                     std::uint64_t key, std::uint32_t flags) noexcept {
    if (length > block_size - write_data_offset || !window().fits_unsignalled(1))
      return inject_write_any(data, length, address, key, flags);
    return post_short(
        flags, [&](Place wqe) { put_short(begin_inline_write(wqe, address, key, length, false), data, length); });
  }

  // These two take any length, and signal when that is due.
  [[gnu::noinline]] heddle_result inject_any(heddle_header header, const void* payload, std::size_t length,
                                             std::uint32_t flags) noexcept {
    return post_inline(blocks_for(send_data_offset + length), flags, [&](Place wqe, bool signalled) {
      ring_.put_wrapping(begin_inline_send(wqe, header, length, signalled), payload, length);
    });
  }

  [[gnu::noinline]] heddle_result inject_write_any(const void* data, std::size_t length, std::uint64_t address,
                                                   std::uint64_t key, std::uint32_t flags) noexcept {
    return post_inline(blocks_for(write_data_offset + length), flags, [&](Place wqe, bool signalled) {
      ring_.put_wrapping(begin_inline_write(wqe, address, key, length, signalled), data, length);
    });
  }

  template <class Build>
  heddle_result post_inline(std::uint32_t blocks, std::uint32_t flags, Build build) noexcept {
    const bool signalled = !window().fits_unsignalled(blocks);
    if (const heddle_result admitted = signalled ? admit() : HEDDLE_OK; admitted != HEDDLE_OK) return admitted;
    const Place wqe = next_place();
    build(wqe, signalled);
    return submit(wqe, blocks, signalled, nullptr, flags);
  }

  /// Posts the writes of one word that come first, as far as the window and the end of the ring allow, and returns how
  /// many. There must be one. If a signal falls due among them, it goes on the last.
  [[gnu::always_inline]] std::size_t post_words(std::span<const heddle_short_write> writes) noexcept {
    const Place first = next_place();
    auto room = static_cast<std::uint32_t>(std::min<std::size_t>(writes.size(), ring_.blocks_from(first.index)));
    const bool signals = !window().fits_unsignalled(room);
    if (signals) {
      if (admit() != HEDDLE_OK) return 0;
      room = std::min(room, window().room());
    }
    std::uint64_t control = control_word(MLX5_OPCODE_RDMA_WRITE, static_cast<std::uint16_t>(first.index),
                                         shifted_number_, units_for(write_data_offset + word));
    std::byte* block = first.block;
#pragma GCC unroll 2
    for (const heddle_short_write& write : writes.first(room)) {
      if (write.length != word) [[unlikely]]
        break;
      std::byte* at = put_remote(put_control(block, control, false), write.remote_address, write.remote_key);
      put_short(put_inline_length(at, word), write.data, word);
      control += one_index;
      block += block_size;
    }
    const std::uint32_t count = static_cast<std::size_t>(block - first.block) / block_size;
    const Place last{block - block_size, first.index + count - 1};
    window().push_unsignalled(count - 1);
    if (signals) put_signalled(last.block, true);
    submit(last, 1, signals, nullptr, HEDDLE_POST_MORE);
    return count;
  }

  /// Posts an unsignalled WQE of one block, which must fit.
  template <class Build>
  [[gnu::always_inline]] heddle_result post_short(std::uint32_t flags, Build build) noexcept {
    const Place wqe = next_place();
    window().push_unsignalled(1);
    build(wqe);
    ring_.submit(wqe.block, 1, wqe.index + 1, flags);
    return HEDDLE_OK;
  }

  Place next_place() noexcept { return {ring_.block(window().head()), window().head()}; }

  // These write the start of a WQE, which is within its first block, and return where the rest goes.
  std::byte* begin(Place wqe, std::uint8_t opcode, std::uint32_t units, bool signalled) noexcept {
    return put_control(wqe.block, control_word(opcode, static_cast<std::uint16_t>(wqe.index), shifted_number_, units),
                       signalled);
  }

  std::byte* begin_inline_send(Place wqe, heddle_header header, std::size_t length, bool signalled) noexcept {
    std::byte* at = begin(wqe, MLX5_OPCODE_SEND, units_for(send_data_offset + length), signalled);
    return put_header(put_inline_length(at, sizeof header + length), header);
  }

  std::byte* begin_inline_write(Place wqe, std::uint64_t address, std::uint64_t key, std::size_t length,
                                bool signalled) noexcept {
    std::byte* at = begin(wqe, MLX5_OPCODE_RDMA_WRITE, units_for(write_data_offset + length), signalled);
    return put_inline_length(put_remote(at, address, key), length);
  }

  [[gnu::always_inline]] heddle_result submit(Place wqe, std::uint32_t blocks, bool signalled, void* context,
                                              std::uint32_t flags) noexcept {
    if (signalled) {
      window().push_signalled(blocks, context);
    } else {
      window().push_unsignalled(blocks);
    }
    ring_.submit(wqe.block, blocks, window().head(), flags);
    return HEDDLE_OK;
  }

  SendRing ring_;
  std::uint32_t shifted_number_;
};

}  // namespace heddle::verbs::mlx5
