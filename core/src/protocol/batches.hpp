#pragma once

#include "protocol/device_transfers.hpp"

namespace heddle::detail {

/// Batches of puts or gets, and lists, which are batches to consecutive addresses.
///
/// A batch posts its short puts itself. Each other piece becomes a child, made only when the one before it has been
/// posted, and goes the way of a lone transfer. The doorbell waits for the end of the outbox's pump.
class Batches final : public Protocol {
 public:
  Batches(Link& link, Backlog& backlog, Transfers& transfers, DeviceTransfers& device_transfers) noexcept
      : Protocol(link, backlog), transfers_(transfers), device_transfers_(device_transfers) {}

  // If `options` has a notification, the timer is left for that to start.

  Ticket put(std::span<const Put> puts, const PutOptions& options) noexcept;
  Ticket get(std::span<const Get> gets, const PutOptions& options) noexcept;
  /// `access` is `Access::write` for a put.
  Ticket list(Access access, const Payload& buffers, const KeyFields& key, std::uint64_t offset,
              const PutOptions& options) noexcept;
  /// A lone put or get whose buffer or region is device memory.
  Ticket lone(Access access, MutableBytes buffer, const KeyFields& key, std::uint64_t offset,
              const PutOptions& options) noexcept;

 private:
  /// With `anywhere`, a piece may involve device memory.
  enum Step : std::uint8_t { getting, putting, getting_anywhere, putting_anywhere };

  Posting post(Request& batch) noexcept override;
  void let_go(Request& batch, const Status& why) noexcept override;

  template <class Fill>
  Ticket start(Access access, const PutOptions& options, std::size_t posted, Fill fill) noexcept;
  template <class Item>
  Ticket start_items(Access access, std::span<const Item> items, const PutOptions& options,
                     std::size_t posted) noexcept;
  /// For a key that `permits` has refused. True if it is one of device memory, and does grant the access.
  [[gnu::cold]] bool permits_device(Request& batch, const KeyFields& key, Access access, std::uint64_t offset,
                                    std::size_t length) noexcept;
  [[nodiscard]] std::size_t list_writes(std::span<const Put> puts, heddle_short_write* writes) const noexcept;

  Transfers& transfers_;
  DeviceTransfers& device_transfers_;
};

}  // namespace heddle::detail
