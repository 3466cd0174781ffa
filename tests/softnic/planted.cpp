// Makes one mistake and then exits 0, which leaves it to the NIC to fail the run.
// Usage: softnic-planted NAME | control | --list trap|poll
#include <array>
#include <cstdio>
#include <cstring>
#include <string_view>
#include <thread>

#include "direct.hpp"

namespace {

using namespace rig;

constexpr std::array<uint8_t, 8> payload{1, 2, 3, 4, 5, 6, 7, 8};

struct Bench {
  Device device{{.cq_entries = 7, .shared_receives = true, .thread_domain = true}};
  Pair pair{device};
  DirectQueue queue{device, pair.from};
  Register doorbell{pair.from};
  DirectCq cq{device};

  Wqe next() const { return queue.inline_write(0, payload); }

  Wqe prepare(const Wqe& wqe) {
    queue.enqueue(wqe);
    queue.write_record();
    return wqe;
  }

  void post(const Wqe& wqe) { doorbell.ring(prepare(wqe)); }

  /// Posts a good WQE with some bits of one big-endian word flipped.
  void post_flipped(size_t word, uint64_t bits) {
    Wqe wqe = next();
    wqe[word] ^= htobe64(bits);
    post(wqe);
  }

  void post_batch(size_t count) {
    for (size_t posted = 1; posted < count; ++posted) queue.enqueue(next());
    post(next());
  }

  /// A well-formed invalidate, of a window that does not exist.
  Wqe umr() const {
    Wqe wqe(16);
    wqe[0] = next()[0] ^ htobe64(uint64_t{MLX5_OPCODE_RDMA_WRITE ^ MLX5_OPCODE_UMR} << 32 | (3 ^ 8));
    wqe[2] = htobe64(0x98ULL << 56);
    wqe[3] = htobe64(0x2000'6000);
    wqe[8] = htobe64(0x40ULL << 56 | 0xffff'ff00);
    return wqe;
  }

  void send() const { rig::post(pair.from, device.request(IBV_WR_SEND), device.piece(0, 100)); }

  void modify_fresh_qp(ibv_qp_attr attributes, int mask) const {
    require(ibv_modify_qp(device.make_qp().get(), &attributes, IBV_QP_STATE | mask) == EINVAL, "refusing the change");
  }
};

void control(Bench& bench) {
  bench.post(bench.next());
  bench.cq.take_send();
  bench.doorbell.ring(bench.prepare(bench.next()), 8);
  bench.cq.take_send();
  bench.post_batch(8);
  for (int taken = 0; taken < 8; ++taken) bench.cq.take_send();
  require(std::memcmp(bench.device.memory.data(), payload.data(), payload.size()) == 0, "delivering the payload");
}

struct Bug {
  const char* name;
  const char* words;
  void (*plant)(Bench&);
};

constexpr int init_mask = IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS;

// In a WQE's first word: modifier << 56 | index << 40 | opcode << 32 | QP number << 8 | segments.
constexpr std::array queue_bugs{
    Bug{"wrong-index", "WQE 1 is malformed: it carries index 0",
        [](Bench& b) {
          b.queue.enqueue(b.next());
          Wqe stale = b.next();
          stale[0] ^= htobe64(1ULL << 40);
          b.queue.enqueue(stale);
          b.post(b.next());
        }},
    Bug{"wrong-qp", "WQE 0 is malformed: it carries QP number 0x101",
        [](Bench& b) {
          b.queue.enqueue(DirectQueue{b.device, b.pair.to}.inline_write(0, payload));
          b.post(b.next());
        }},
    Bug{"rq-overrun", "receive queue overrun",
        [](Bench&) {
          const Device device;
          const Pair pair{device};
          expose(pair.to).dbrec[MLX5_RCV_DBR] = htobe32(1000);
          post(pair.from, device.request(IBV_WR_SEND), device.piece(0, 8));
          device.completion();
        }},
    Bug{"unknown-opcode", "opcode 0x48 is not one", [](Bench& b) { b.post_flipped(0, 0x40ULL << 32); }},
    Bug{"opcode-modifier", "its opcode modifier is 0x1", [](Bench& b) { b.post_flipped(0, 1ULL << 56); }},
    Bug{"zero-size", "no room for its control segment", [](Bench& b) { b.post_flipped(0, 3); }},
    Bug{"short-size", "no room for its remote address", [](Bench& b) { b.post_flipped(0, 2); }},
    Bug{"long-inline", "no room for its inline data", [](Bench& b) { b.post_flipped(4, 0x20ULL << 32); }},
    Bug{"inline-read", "cannot have inline data", [](Bench& b) { b.post_flipped(0, 0x18ULL << 32); }},
    Bug{"empty-segment", "zero-length data segment", [](Bench& b) { b.post(b.queue.write(0, b.device.piece(8, 0))); }},
    Bug{"empty-receive", "zero-length data segment",
        [](Bench& b) {
          b.device.post_receive(b.pair.to, b.device.piece(0, 0));
          b.send();
        }},
    Bug{"umr-mask", "its key mask is 0x20006001, not 0x20006000",
        [](Bench& b) {
          Wqe wqe = b.umr();
          wqe[3] ^= htobe64(1);
          b.post(wqe);
        }},
    Bug{"umr-unfenced", "WQE 2 is malformed: it follows a UMR without a fence",
        [](Bench& b) {
          b.queue.enqueue(b.umr());
          b.post(b.next());
        }},
    Bug{"region-under-window", "deregistered under a bound window",
        [](Bench&) {
          Device device;
          const Pair pair{device};
          const Mr region = device.register_again(IBV_ACCESS_MW_BIND);
          const Mw window{ibv_alloc_mw(device.pd.get(), IBV_MW_TYPE_2)};
          ibv_send_wr bind = device.request(IBV_WR_BIND_MW);
          bind.bind_mw = {window.get(), window->rkey, {region.get(), device.address(0), 8, IBV_ACCESS_REMOTE_READ}};
          post(pair.from, bind, {});
          device.completion();
          require(ibv_dereg_mr(region.get()) == EBUSY, "refusing to deregister");
        }},
    Bug{"sq-overrun", "send queue overrun", [](Bench& b) { b.post_batch(expose(b.pair.from).sq.wqe_cnt + 1); }},
    Bug{"cq-overrun", "CQ 1 overrun: it has 8 entries",
        [](Bench& b) {
          b.post_batch(9);
          require(b.device.async_event().value().event_type == IBV_EVENT_CQ_ERR, "the CQ error event");
        }},
    Bug{"srq-overrun", "SRQ 1 overrun",
        [](Bench& b) {
          *expose(b.device.srq.get()).dbrec = htobe32(1000);
          b.send();
        }},
    Bug{"srq-bad-link", "SRQ 1 links to slot 999",
        [](Bench& b) {
          for (int count = 0; count < 2; ++count) b.device.post_receive(b.pair.to, b.device.piece(0, 100));
          static_cast<mlx5_wqe_srq_next_seg*>(expose(b.device.srq.get()).buf)->next_wqe_index = htobe16(999);
          for (int count = 0; count < 2; ++count) b.send();
        }},
    Bug{"not-ready", "rung before it was ready to send",
        [](Bench& b) {
          const Qp qp = b.device.make_qp();
          initialize(qp);
          DirectQueue queue{b.device, qp};
          const Wqe wqe = queue.inline_write(0, payload);
          queue.enqueue(wqe);
          queue.write_record();
          b.doorbell.ring(wqe);
          b.cq.take();
        }},
    Bug{"skipped-state", "from RESET to RTS is illegal", [](Bench& b) { b.modify_fresh_qp({IBV_QPS_RTS}, 0); }},
    Bug{"missing-attribute", "from RESET to INIT lacks IBV_QP_ACCESS_FLAGS",
        [](Bench& b) { b.modify_fresh_qp({IBV_QPS_INIT}, IBV_QP_PKEY_INDEX | IBV_QP_PORT); }},
    Bug{"extra-attribute", "does not take IBV_QP_SQ_PSN",
        [](Bench& b) { b.modify_fresh_qp({IBV_QPS_INIT}, init_mask | IBV_QP_SQ_PSN); }},
    Bug{"bad-port", "has port_num 2",
        [](Bench& b) { b.modify_fresh_qp({.qp_state = IBV_QPS_INIT, .port_num = 2}, init_mask); }},
    Bug{"arm-ahead", "armed with sequence number 1 after 0 events", [](Bench& b) { b.cq.arm(1); }},
};

constexpr std::array doorbell_bugs{
    Bug{"late-record", "the doorbell record is 0, not 1",
        [](Bench& b) {
          const Wqe wqe = b.next();
          b.queue.enqueue(wqe);
          b.doorbell.ring(wqe);
          b.queue.write_record();
        }},
    Bug{"unknown-qp", "no such send queue", [](Bench& b) { b.post_flipped(0, 1ULL << 30); }},
    Bug{"foreign-register", "a register that is not its own",
        [](Bench& b) {
          const Wqe wqe = b.prepare(b.next());
          b.doorbell.next_half()[64] = wqe[0];  // The other register of the page.
        }},
    Bug{"same-half", "same half",
        [](Bench& b) {
          b.post(b.next());
          b.doorbell.next_half();
          b.post(b.next());
        }},
    Bug{"different-copy", "BlueFlame copy differs from the WQE",
        [](Bench& b) {
          Wqe copy = b.prepare(b.next());
          copy[5] ^= 1;
          b.doorbell.ring(copy, 8);
        }},
    Bug{"short-copy", "stopped after 48 bytes", [](Bench& b) { b.doorbell.ring(b.prepare(b.next()), 6); }},
    Bug{"long-copy", "copy is longer than the WQE",
        [](Bench& b) {
          Wqe copy = b.prepare(b.next());
          copy.resize(16);
          b.doorbell.ring(copy, 16);
        }},
    Bug{"oversized-copy", "too large for BlueFlame",
        [](Bench& b) { b.doorbell.ring(b.prepare(b.queue.inline_write(0, std::array<uint8_t, 221>{})), 32); }},
    Bug{"backward-copy", "out of order",
        [](Bench& b) {
          const Wqe wqe = b.prepare(b.next());
          volatile uint64_t* half = b.doorbell.next_half();
          for (size_t word = 8; word-- > 0;) half[word] = wqe[word];
        }},
    Bug{"narrow-store", "a store of 4 bytes",
        [](Bench& b) { *reinterpret_cast<volatile uint32_t*>(b.doorbell.next_half()) = 1; }},
    Bug{"arm-without-record", "write the record first", [](Bench& b) { b.cq.ring_arm_doorbell(b.cq.arm_word(0)); }},
};

int run(void (*plant)(Bench&)) {
  Bench bench;
  plant(bench);
  std::this_thread::sleep_for(4 * a_while);
  std::puts("finished");
  return 0;
}

}  // namespace

int main(int argc, char** argv) {
  const std::vector<std::string_view> arguments{argv + 1, argv + argc};
  if (arguments.empty()) return 2;
  std::vector<Bug> bugs{queue_bugs.begin(), queue_bugs.end()};
  if (arguments.back() != "poll") bugs.insert(bugs.end(), doorbell_bugs.begin(), doorbell_bugs.end());

  if (arguments[0] == "control") return run(control);
  for (const Bug& bug : bugs) {
    if (arguments[0] == bug.name) return run(bug.plant);
    if (arguments[0] == "--list") std::printf("%s %s\n", bug.name, bug.words);
  }
  return arguments[0] == "--list" ? 0 : 2;
}
