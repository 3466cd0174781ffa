// Reading work queue entries. Their fields are big-endian.
#pragma once

#include <array>
#include <cstdint>
#include <stdexcept>
#include <vector>

#include "nic/objects.hpp"
#include "nic/umr.hpp"

namespace softnic {

/// The program wrote something that no device could carry out.
struct Malformed : std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct Segment {
  uint64_t address = 0;
  uint32_t size = 0;
  uint32_t key = 0;
  Bytes inline_data{};  ///< If not empty, stands in for the address and key.
};

/// A send WQE, copied out of its ring, where it may wrap.
struct RawWqe {
  std::array<std::byte, 1024> bytes;
  uint32_t size;
  uint16_t index;  ///< Of its first block.
  uint16_t blocks;
  uint8_t opcode;
};

/// Its inline segments point into the RawWqe.
struct SendWqe {
  uint8_t opcode = 0;
  bool signalled = false;
  bool solicited = false;
  uint32_t immediate = 0;  ///< Big-endian; 0 if the opcode has none.
  uint64_t remote_address = 0;
  uint32_t remote_key = 0;
  uint64_t swap_or_add = 0;
  uint64_t compare = 0;
  struct Destination {
    uint32_t qp = 0;
    uint32_t qkey = 0;
    uint16_t lid = 0;
  } datagram;
  Umr umr;
  std::vector<Segment> segments;
  uint64_t size = 0;  ///< Of all the segments.

  bool is_send() const;
  bool is_write() const;
  bool is_atomic() const;
  bool has_result() const;
};

/// Copies the WQE at `index`, but no more than `available` blocks. Empty if the memory is gone.
std::optional<RawWqe> fetch_wqe(const Qp& qp, uint16_t index, uint16_t available);

/// Throws Malformed.
SendWqe parse_wqe(const Qp& qp, const RawWqe& raw);

/// A receive WQE's scatter list, up to its terminator.
std::vector<Segment> parse_scatter_list(Bytes list);

}  // namespace softnic
