// How a device reports what goes wrong. Each error is provoked on queue pairs of its own, which it breaks.
#include <fmt/core.h>

#include <array>

#include "assumptions/checks.hpp"
#include "assumptions/rig.hpp"
#include "queue_pair.hpp"

namespace heddle::verbs::assumptions {
namespace {

/// Too long to arrive in a CQE.
constexpr std::size_t provoking_length = 256;
constexpr std::chrono::seconds flush_limit{1};

/// Each returns the request whose completion has the error.
using Provoke = Rig::Ticket (*)(Rig& rig, Pairs pairs, const Buffer& buffer);

Rig::Ticket write_beyond_target(Rig& rig, Pairs pairs, const Buffer& buffer) {
  return rig.post(pairs.requester, IBV_WR_RDMA_WRITE, buffer, buffer.beyond_region());
}

Rig::Ticket write_beyond_source(Rig& rig, Pairs pairs, const Buffer& buffer) {
  return rig.post(pairs.requester, IBV_WR_RDMA_WRITE, buffer.beyond_region(), buffer);
}

Rig::Ticket receive_too_little(Rig& rig, Pairs pairs, const Buffer& buffer) {
  const Rig::Ticket received = rig.post_receive(pairs.responder, buffer.part(0, provoking_length / 2));
  rig.post(pairs.requester, IBV_WR_SEND, buffer);
  return received;
}

Rig::Ticket send_too_much(Rig& rig, Pairs pairs, const Buffer& buffer) {
  rig.post_receive(pairs.responder, buffer.part(0, provoking_length / 2));
  return rig.post(pairs.requester, IBV_WR_SEND, buffer);
}

Rig::Ticket send_to_bad_slot(Rig& rig, Pairs pairs, const Buffer& buffer) {
  rig.post_receive(pairs.responder, buffer.beyond_region());
  return rig.post(pairs.requester, IBV_WR_SEND, buffer);
}

Rig::Ticket write_when_halted(Rig& rig, Pairs pairs, const Buffer& buffer) {
  halt(pairs.requester);
  return rig.post(pairs.requester, IBV_WR_RDMA_WRITE, buffer, buffer);
}

Rig::Ticket write_to_halted(Rig& rig, Pairs pairs, const Buffer& buffer) {
  halt(pairs.responder);
  return rig.post(pairs.requester, IBV_WR_RDMA_WRITE, buffer, buffer);
}

struct KnownError {
  Provoke provoke;
  ibv_wc_status status;
  std::uint32_t syndrome;
};

constexpr auto known_errors = std::to_array<KnownError>({
    {receive_too_little, IBV_WC_LOC_LEN_ERR, 0xd7},
    {write_beyond_source, IBV_WC_LOC_PROT_ERR, 0x52},
    {write_when_halted, IBV_WC_WR_FLUSH_ERR, 0xf9},
    {send_too_much, IBV_WC_REM_INV_REQ_ERR, 0x8a},
    {write_beyond_target, IBV_WC_REM_ACCESS_ERR, 0x88},
    {send_to_bad_slot, IBV_WC_REM_OP_ERR, 0x89},
    {write_to_halted, IBV_WC_RETRY_EXC_ERR, 0x81},
});

std::string event_text(std::optional<ibv_event_type> event) {
  return event ? fmt::format("\"{}\"", ibv_event_type_str(*event)) : "no event";
}

}  // namespace

Outcome check_unpaged_status(const Subject& subject) {
  const ibv_odp_caps& paging = subject.setup.device->paging();
  if (!(paging.general_caps & IBV_ODP_SUPPORT)) return {Outcome::not_checked, "the device has no on-demand paging"};
  Rig rig(subject.setup);
  const unsigned atomic_access = rig.device().has_atomics() ? IBV_ACCESS_REMOTE_ATOMIC : 0;
  const Buffer pinned = rig.make_buffer(8);
  Outcome outcome{Outcome::holds, ""};
  const auto attempt = [&](std::uint32_t operation, const char* name, ibv_wc_status expected, auto post) {
    if (paging.per_transport_caps.rc_odp_caps & operation) return;
    const unsigned access = IBV_ACCESS_ON_DEMAND | (operation == IBV_ODP_SUPPORT_ATOMIC ? atomic_access : 0);
    const ibv_wc completion = rig.await(post(rig.connect(), rig.make_buffer(8, access)));
    if (completion.status != expected) outcome.kind = Outcome::differs;
    add_item(outcome.seen, fmt::format("{}: {}", name, status_text(completion)));
  };
  attempt(IBV_ODP_SUPPORT_SEND, "send", IBV_WC_LOC_PROT_ERR, [&](Pairs pairs, const Buffer& paged) {
    rig.post_receive(pairs.responder, pinned);
    return rig.post(pairs.requester, IBV_WR_SEND, paged);
  });
  attempt(IBV_ODP_SUPPORT_WRITE, "write", IBV_WC_REM_ACCESS_ERR, [&](Pairs pairs, const Buffer& paged) {
    return rig.post(pairs.requester, IBV_WR_RDMA_WRITE, pinned, paged);
  });
  attempt(IBV_ODP_SUPPORT_READ, "read", IBV_WC_REM_ACCESS_ERR,
          [&](Pairs pairs, const Buffer& paged) { return rig.post(pairs.requester, IBV_WR_RDMA_READ, pinned, paged); });
  if (atomic_access != 0) {
    attempt(IBV_ODP_SUPPORT_ATOMIC, "atomic", IBV_WC_REM_ACCESS_ERR, [&](Pairs pairs, const Buffer& paged) {
      return rig.post_atomic(pairs.requester, IBV_WR_ATOMIC_FETCH_AND_ADD, pinned, paged, 1);
    });
  }
  if (outcome.seen.empty()) return {Outcome::not_checked, "the device pages every operation that it sends"};
  outcome.seen.insert(0, "what it cannot page ended so: ");
  return outcome;
}

Outcome check_flush_after_event(const Subject& subject) {
  Rig rig(subject.setup);
  const Pairs pairs = rig.connect();
  const Buffer buffer = rig.make_buffer(provoking_length);
  // No receive is posted for it, so only the failure ends it.
  const Rig::Ticket waiting = rig.post(pairs.responder, IBV_WR_SEND, buffer);
  rig.await(write_beyond_target(rig, pairs, buffer));
  if (!rig.take_error_event(pairs.responder, flush_limit))
    return {Outcome::not_checked, "a refused access raised no event"};
  const std::optional<ibv_wc> ended = rig.look_for(waiting, flush_limit);
  if (!ended) return {Outcome::broken, "a send was still under way a second after its queue pair's error event"};
  return {Outcome::holds,
          "within a second of its queue pair's error event, a waiting send ended: " + status_text(*ended)};
}

Outcome check_vendor_syndromes(const Subject& subject) {
  Rig rig(subject.setup);
  const Buffer buffer = rig.make_buffer(provoking_length);
  const Options usual = rig.options();
  Outcome outcome{Outcome::holds, ""};
  for (const auto& [provoke, status, syndrome] : known_errors) {
    // About 4 ms, where no answer can come.
    rig.options().ack_timeout = provoke == write_to_halted ? 10 : usual.ack_timeout;
    rig.options().retries = provoke == write_to_halted ? 0 : usual.retries;
    const ibv_wc completion = rig.await(provoke(rig, rig.connect(), buffer));
    if (completion.status == IBV_WC_SUCCESS)
      return {Outcome::broken, fmt::format("a request succeeded that must fail with: {}", ibv_wc_status_str(status))};
    add_item(outcome.seen, fmt::format("{} {:#x}", status_text(completion), completion.vendor_err));
    if (completion.status == status && completion.vendor_err == syndrome) continue;
    outcome.kind = Outcome::differs;
    outcome.seen += fmt::format(" (not {} {:#x})", ibv_wc_status_str(status), syndrome);
  }
  return outcome;
}

Outcome check_responder_events(const Subject& subject) {
  Rig rig(subject.setup);
  const bool has_atomics = rig.device().has_atomics();
  const Buffer buffer = rig.make_buffer(provoking_length, has_atomics ? IBV_ACCESS_REMOTE_ATOMIC : 0);
  const Pairs trespassing = rig.connect();
  rig.await(write_beyond_target(rig, trespassing, buffer));
  const auto at_access = rig.take_error_event(trespassing.responder, flush_limit);
  Outcome outcome{at_access == IBV_EVENT_QP_ACCESS_ERR ? Outcome::holds : Outcome::differs,
                  "a refused access raised " + event_text(at_access)};
  if (!has_atomics) return outcome;
  const Pairs misaligning = rig.connect();
  rig.await(
      rig.post_atomic(misaligning.requester, IBV_WR_ATOMIC_FETCH_AND_ADD, buffer.part(0, 8), buffer.part(9, 8), 1));
  const auto at_request = rig.take_error_event(misaligning.responder, flush_limit);
  if (at_request != IBV_EVENT_QP_REQ_ERR) outcome.kind = Outcome::differs;
  outcome.seen += ", and a misaligned atomic " + event_text(at_request);
  return outcome;
}

}  // namespace heddle::verbs::assumptions
