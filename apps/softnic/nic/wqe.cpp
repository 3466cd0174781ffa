#include "nic/wqe.hpp"

#include <fmt/core.h>
#include <infiniband/mlx5dv.h>

#include <algorithm>
#include <cstring>

namespace softnic {
namespace {

constexpr uint32_t size_mask = 0x3f;
constexpr uint32_t inline_size_mask = 0x3ff;
constexpr uint8_t fence_mask = 7 << 5;

class Reader {
 public:
  explicit Reader(Bytes bytes) : rest_(bytes) {}

  bool done() const { return rest_.empty(); }

  Bytes take(size_t size, const char* what) {
    if (size > rest_.size()) throw Malformed(fmt::format("its size leaves no room for its {}", what));
    const Bytes taken = rest_.first(size);
    rest_ = rest_.subspan(size);
    return taken;
  }

  template <class T>
  T take(const char* what) {
    T value;
    std::memcpy(&value, take(sizeof value, what).data(), sizeof value);
    return value;
  }

  template <class T>
  T peek(const char* what) const {
    return Reader{*this}.take<T>(what);
  }

 private:
  Bytes rest_;
};

Segment take_pointer(Reader& reader) {
  const auto segment = reader.take<mlx5_wqe_data_seg>("data segment");
  return {.address = be64toh(segment.addr), .size = be32toh(segment.byte_count), .key = be32toh(segment.lkey)};
}

// A length word with its top bit set, the bytes, then padding.
Segment take_inline(Reader& reader) {
  const uint32_t size = be32toh(reader.peek<uint32_t>("inline data")) & ~MLX5_INLINE_SEG;
  if (size > inline_size_mask) throw Malformed(fmt::format("its inline length is {}", size));
  const size_t padded = (sizeof(uint32_t) + size + segment_size - 1) / segment_size * segment_size;
  return {.size = size, .inline_data = reader.take(padded, "inline data").subspan(sizeof(uint32_t), size)};
}

void take_data(Reader& reader, SendWqe& wqe) {
  while (!reader.done()) {
    const bool is_inline = be32toh(reader.peek<uint32_t>("data segment")) & MLX5_INLINE_SEG;
    if (is_inline && wqe.has_result()) throw Malformed("a READ or an atomic cannot have inline data");
    const Segment segment = is_inline ? take_inline(reader) : take_pointer(reader);
    if (!is_inline && segment.size == 0) throw Malformed("it has a zero-length data segment, which means 2 GiB");
    if (segment.size > 0) wqe.segments.push_back(segment);
    wqe.size += segment.size;
  }
}

void take_control(Reader& reader, const Qp& qp, uint16_t place, SendWqe& wqe) {
  const auto control = reader.take<mlx5_wqe_ctrl_seg>("control segment");
  const uint32_t head = be32toh(control.opmod_idx_opcode);
  const uint32_t tail = be32toh(control.qpn_ds);
  if (const auto index = static_cast<uint16_t>(head >> 8); index != place) {
    throw Malformed(fmt::format("it carries index {}", index));
  }
  if (tail >> 8 != qp.number()) throw Malformed(fmt::format("it carries QP number {:#x}", tail >> 8));
  if (head >> 24 != 0) throw Malformed(fmt::format("its opcode modifier is {:#x}", head >> 24));
  if ((tail & 0xff) > size_mask) throw Malformed(fmt::format("its size is {} segments", tail & 0xff));
  // A card may begin the next WQE before a UMR has taken effect.
  if (place == qp.sends.next && qp.sends.follows_umr && !(control.fm_ce_se & fence_mask))
    throw Malformed("it follows a UMR without a fence");

  wqe.opcode = static_cast<uint8_t>(head);
  wqe.signalled = control.fm_ce_se & MLX5_WQE_CTRL_CQ_UPDATE;
  wqe.solicited = control.fm_ce_se & MLX5_WQE_CTRL_SOLICITED;
  if (wqe.opcode == MLX5_OPCODE_SEND_IMM || wqe.opcode == MLX5_OPCODE_RDMA_WRITE_IMM) wqe.immediate = control.imm;
  if (wqe.opcode == MLX5_OPCODE_UMR) wqe.umr.key = be32toh(control.imm);
}

void take_address_vector(Reader& reader, SendWqe& wqe) {
  // The short form, which UCX uses, is the first segment of the long one.
  mlx5_wqe_av vector{};
  std::memcpy(&vector, reader.take(segment_size, "address vector").data(), segment_size);
  const uint32_t destination = be32toh(vector.dqp_dct);
  if (destination & MLX5_EXTENDED_UD_AV) reader.take(sizeof vector - segment_size, "address vector");
  wqe.datagram = {.qp = destination & mask24, .qkey = be32toh(vector.key.qkey.qkey), .lid = be16toh(vector.rlid)};
}

// The frame's first bytes may start in the last two of this segment, and run on into further ones.
Segment take_ethernet(Reader& reader) {
  constexpr size_t start = offsetof(mlx5_wqe_eth_seg, inline_hdr_start);
  mlx5_wqe_eth_seg head{};
  std::memcpy(&head, Reader{reader}.take(segment_size, "Ethernet segment").data(), segment_size);
  if (head.cs_flags != 0 || head.mss != 0) throw Malformed("it asks for an offload that this device does not claim");
  const uint32_t size = be16toh(head.inline_hdr_sz);
  const size_t padded = (start + size + segment_size - 1) / segment_size * segment_size;
  return {.size = size, .inline_data = reader.take(padded, "inline headers").subspan(start, size)};
}

void take_remote_address(Reader& reader, SendWqe& wqe) {
  const auto remote = reader.take<mlx5_wqe_raddr_seg>("remote address");
  wqe.remote_address = be64toh(remote.raddr);
  wqe.remote_key = be32toh(remote.rkey);
  if (!wqe.is_atomic()) return;
  const auto operands = reader.take<mlx5_wqe_atomic_seg>("atomic operands");
  wqe.swap_or_add = be64toh(operands.swap_add);
  wqe.compare = be64toh(operands.compare);
}

void check_limits(const DeviceAttributes& device, const SendWqe& wqe) {
  size_t pointers = 0;
  size_t inline_size = 0;
  for (const Segment& segment : wqe.segments) {
    if (segment.inline_data.empty()) ++pointers;
    inline_size += segment.inline_data.size();
  }
  if (pointers > device.max_segments) {
    throw Malformed(
        fmt::format("it has {} data segments, and {} takes {}", pointers, device.name, device.max_segments));
  }
  if (inline_size > device.max_inline) {
    throw Malformed(
        fmt::format("it has {} bytes inline, and {} takes {}", inline_size, device.name, device.max_inline));
  }
  if (wqe.is_atomic() && device.atomics == IBV_ATOMIC_NONE) {
    throw Malformed(fmt::format("it is an atomic, and {} has none", device.name));
  }
}

}  // namespace

bool SendWqe::is_send() const { return opcode == MLX5_OPCODE_SEND || opcode == MLX5_OPCODE_SEND_IMM; }
bool SendWqe::is_write() const { return opcode == MLX5_OPCODE_RDMA_WRITE || opcode == MLX5_OPCODE_RDMA_WRITE_IMM; }
bool SendWqe::is_atomic() const { return opcode == MLX5_OPCODE_ATOMIC_CS || opcode == MLX5_OPCODE_ATOMIC_FA; }
bool SendWqe::has_result() const { return opcode == MLX5_OPCODE_RDMA_READ || is_atomic(); }

std::optional<RawWqe> fetch_wqe(const Qp& qp, uint16_t index, uint16_t available) {
  RawWqe raw;
  raw.index = index;
  const auto read_block = [&](size_t block) {
    const uint64_t address = qp.sends.ring + ((index + block) & (qp.sends.blocks - 1)) * block_size;
    return qp.owner->memory.read(address, MutableBytes{raw.bytes}.subspan(block * block_size, block_size));
  };
  if (!read_block(0)) return std::nullopt;
  const auto control = Reader{raw.bytes}.take<mlx5_wqe_ctrl_seg>("control segment");
  raw.opcode = static_cast<uint8_t>(be32toh(control.opmod_idx_opcode));
  raw.size = static_cast<uint32_t>((be32toh(control.qpn_ds) & size_mask) * segment_size);
  raw.blocks = static_cast<uint16_t>(std::clamp<size_t>((raw.size + block_size - 1) / block_size, 1, available));
  for (size_t block = 1; block < raw.blocks; ++block) {
    if (!read_block(block)) return std::nullopt;
  }
  return raw;
}

SendWqe parse_wqe(const Qp& qp, const RawWqe& raw) {
  if (raw.size > raw.blocks * block_size) throw Malformed("it reaches past the doorbell record");
  Reader reader{Bytes{raw.bytes}.first(raw.size)};
  SendWqe wqe;
  take_control(reader, qp, raw.index, wqe);
  if (wqe.opcode == MLX5_OPCODE_NOP) return wqe;
  if (wqe.opcode == MLX5_OPCODE_UMR && qp.type == IBV_QPT_RC) {
    wqe.umr = parse_umr(qp, wqe.umr.key, Bytes{raw.bytes}.first(raw.size).subspan(segment_size));
    return wqe;
  }

  const bool one_sided = wqe.is_write() || wqe.has_result();
  if (!wqe.is_send() && !(one_sided && qp.type == IBV_QPT_RC)) {
    throw Malformed(fmt::format("opcode {:#x} is not one that this QP supports", wqe.opcode));
  }
  if (qp.type == IBV_QPT_UD) take_address_vector(reader, wqe);
  const Segment headers = qp.type == IBV_QPT_RAW_PACKET ? take_ethernet(reader) : Segment{};
  if (one_sided) take_remote_address(reader, wqe);
  take_data(reader, wqe);
  check_limits(qp.attributes(), wqe);
  if (headers.size > 0) wqe.segments.insert(wqe.segments.begin(), headers);
  wqe.size += headers.size;
  if (wqe.is_atomic() && (wqe.segments.size() != 1 || wqe.size != sizeof(uint64_t))) {
    throw Malformed("an atomic needs one data segment of 8 bytes");
  }
  return wqe;
}

std::vector<Segment> parse_scatter_list(Bytes list) {
  std::vector<Segment> segments;
  for (Reader reader{list}; !reader.done();) {
    const Segment segment = take_pointer(reader);
    if (segment.key == MLX5_INVALID_LKEY) break;
    segments.push_back(segment);
  }
  return segments;
}

}  // namespace softnic
