// Creating a reliable queue pair and taking it through its states.
#pragma once

#include <cstdint>

#include "address.hpp"
#include "choice.hpp"
#include "device.hpp"
#include "options.hpp"

namespace heddle::verbs {

/// What a data path wants of its queue pairs.
struct QueueShape {
  ibv_pd* domain = nullptr;
  std::uint32_t requests = 0;
  std::uint32_t segments = 0;
  std::uint32_t inline_bytes = 0;
  std::uint64_t operations = 0;  ///< IBV_QP_EX_WITH_* bits, or 0 for the driver's default.
  std::uint32_t receives = 0;    ///< The depth of its own receive queue, or 0 if it shares one.
  std::uint32_t window = 0;      ///< The largest send window that the ring allows.
};

/// Returns null, with errno set, if the device refuses. Lowers the shape's inline bytes if the device grants fewer.
ibv_qp* create_queue_pair(QueueShape& shape, ibv_cq* completions, ibv_srq* receives,
                          AsyncEvents& async_events) noexcept;

/// The address of `pair`, with a random first sequence number.
Address address_of(ibv_qp& pair, const Device& device, const Route& route, const Options& options);

/// The setting's, or else what suits the route.
std::uint8_t traffic_class(const Route& route, const Options& options) noexcept;

// These throw `Failure`.
void initialize(ibv_qp& pair, const Device& device, const Route& route);
void start_receiving(ibv_qp& pair, const Device& device, const Route& route, const Options& options,
                     const Address& local, const Address& peer);
void start_sending(ibv_qp& pair, const Device& device, const Options& options, const Address& local,
                   const Address& peer);

/// Moves it to the error state, in which all its work is flushed.
void halt(ibv_qp& pair) noexcept;

}  // namespace heddle::verbs
