// How a ConnectX reads its work queues and doorbells.
#include <endian.h>
#include <fmt/core.h>

#include <algorithm>
#include <future>
#include <vector>

#include "assumptions/checks.hpp"
#include "assumptions/rig.hpp"
#include "mlx5/path.hpp"

namespace heddle::verbs::assumptions {
namespace {

/// One thread's part. Each write is awaited, so a lost doorbell is not made up for by the next.
void ring_often(Rig& rig, ibv_qp& pair, unsigned rounds) {
  const Buffer buffer = rig.make_buffer(8);
  for (unsigned round = 0; round < rounds; ++round)
    rig.complete(rig.post(pair, IBV_WR_RDMA_WRITE, buffer, buffer), "a write beside other threads'");
}

}  // namespace

// libmlx5 leaves out an empty segment, so the length is cleared between its writing the WQE and its ringing.
Outcome check_empty_segment(const Subject& subject) {
  if (subject.setup.device->is_emulated()) return {Outcome::not_checked, "the software NIC counts it as a violation"};
  Rig rig(subject.setup);
  ibv_qp& pair = rig.connect(rig.make_pair(nullptr, IBV_QP_EX_WITH_RDMA_WRITE), rig.make_pair()).requester;
  const Buffer buffer = rig.make_buffer(8);
  std::byte* const wqe = static_cast<std::byte*>(rig.layout_of(pair).sq.buf);
  ibv_qp_ex* const builder = ibv_qp_to_qp_ex(&pair);
  const Rig::Ticket ticket = rig.take_ticket();
  ibv_wr_start(builder);
  builder->wr_id = ticket;
  builder->wr_flags = IBV_SEND_SIGNALED;
  ibv_wr_rdma_write(builder, buffer.region->rkey, buffer.address);
  ibv_wr_set_sge(builder, buffer.region->lkey, buffer.address, 1);
  reinterpret_cast<mlx5_wqe_data_seg*>(wqe + sizeof(mlx5_wqe_ctrl_seg) + sizeof(mlx5_wqe_raddr_seg))->byte_count = 0;
  if (const int error = ibv_wr_complete(builder)) rig.device().refuse("post a request", error);
  const ibv_wc completion = rig.await(ticket);
  return {completion.status == IBV_WC_SUCCESS ? Outcome::differs : Outcome::holds,
          "a write of length 0 from a region of 8 bytes ended with: " + status_text(completion)};
}

// libmlx5 takes no lock for such a register either.
Outcome check_shared_doorbell(const Subject& subject) {
  constexpr std::size_t threads = 4;
  const unsigned rounds = subject.setup.device->is_emulated() ? 25 : 10'000;
  std::deque<Rig> rigs;
  std::vector<ibv_qp*> pairs;
  std::vector<void*> registers;
  while (rigs.size() < threads) {
    Rig& rig = rigs.empty() ? rigs.emplace_back(subject.setup) : rigs.emplace_back(Rig::beside(rigs.front()));
    const mlx5dv_qp layout = rig.layout_of(*pairs.emplace_back(&rig.connect().requester));
    if (layout.bf.size != 0) return {Outcome::not_checked, "this host has BlueFlame, so threads share no register"};
    registers.push_back(layout.bf.reg);
  }
  if (std::ranges::count(registers, registers.front()) != threads)
    return {Outcome::not_checked, "libmlx5 gave the threads different registers"};
  std::vector<std::future<void>> parts;
  parts.reserve(threads);
  for (std::size_t index = 0; index < threads; ++index)
    parts.push_back(std::async(std::launch::async, ring_often, std::ref(rigs[index]), std::ref(*pairs[index]), rounds));
  for (std::future<void>& part : parts) part.get();
  return {Outcome::holds,
          fmt::format("{} threads rang one register {} times each, and none was lost", threads, rounds)};
}

// libmlx5 posts to whichever WQE the last one links to. A card that kept the old link would take an empty WQE.
Outcome check_srq_link(const Subject& subject) {
  constexpr std::size_t length = 256;
  constexpr std::uint16_t detour = 5;
  Rig rig(subject.setup);
  ibv_srq& receives = rig.make_shared_receives();
  const Pairs pairs = rig.connect(rig.make_pair(), rig.make_pair(&receives));
  const mlx5dv_srq layout = rig.layout_of(receives);
  const auto link_of = [&](std::size_t index) -> mlx5_wqe_srq_next_seg& {
    return *reinterpret_cast<mlx5_wqe_srq_next_seg*>(static_cast<std::byte*>(layout.buf) + index * layout.stride);
  };
  const Buffer source = rig.make_buffer(length);
  const auto arrives = [&](std::uint8_t mark) {
    const Buffer slot = rig.make_buffer(length);
    const Rig::Ticket received = rig.post_receive(pairs.responder, slot);
    source.fill(mark);
    rig.complete(rig.post(pairs.requester, IBV_WR_SEND, source), "a send to a relinked queue");
    rig.complete(received, "a receive from a relinked queue");
    return slot.is_all(mark);
  };
  // The card has now followed the first link, and may have looked ahead.
  const bool began_well = arrives(1);
  const std::size_t second = layout.head + 1;
  link_of(second).next_wqe_index = htobe16(static_cast<std::uint16_t>(second + detour));
  for (const std::size_t index : {second, second + detour}) link_of(index).rsvd1[3] = 0xff;
  if (!began_well || !arrives(2) || !arrives(3)) return {Outcome::broken, "a message did not arrive in its slot"};
  return {Outcome::holds, "messages followed a link that changed just before its post, with the ninth bytes set"};
}

Outcome check_doorbell_rules(const Subject& subject) {
  mlx5::open(subject.setup);
  return {Outcome::holds, "the mlx5 path's self-test ran by them; breaking them is not tried, as it may hang a queue"};
}

}  // namespace heddle::verbs::assumptions
