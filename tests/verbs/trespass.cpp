// A peer that goes round Heddle, and posts to its own queue pair with plain verbs. It knows every key and address that
// it has been sent. A refusal ends a queue pair, so each try has a connection of its own.
#include <algorithm>
#include <bit>
#include <optional>
#include <thread>

#include "api/node.hpp"
#include "spy.hpp"
#include "support/buffer.hpp"

namespace heddle::test {
namespace {

constexpr std::size_t lent_size = 70'001;
constexpr std::size_t lent_offset = 1003;

struct Name {
  std::uint64_t address;
  std::uint32_t key;
};

/// One connection, whose dialling end is the trespasser's. Its worker makes no progress once it has begun.
class Trespasser {
 public:
  explicit Trespasser(Node& owner) : owner_(owner) {
    Operation<Endpoint> dial = node_.worker.connect(owner.listener.address());
    Operation<Endpoint> accept = owner.listener.accept();
    progress_until([&] { return dial.ready() && accept.ready(); });
    own_end = dial.get();
    owners_end = accept.get();
    Spy spy;
    spy.on_post = [&](const ibv_send_wr&) { pair_ = spy.poster; };
    Operation<> flush = own_end.flush();
    CHECK(flush.wait() == Code::ok);
    REQUIRE(pair_ != nullptr);
    own_ = ibv_reg_mr(pair_->pd, memory_.bytes().data(), memory_.bytes().size(), unsigned{IBV_ACCESS_LOCAL_WRITE});
    REQUIRE(own_ != nullptr);
  }
  Trespasser(const Trespasser&) = delete;
  Trespasser& operator=(const Trespasser&) = delete;
  ~Trespasser() {
    own_end.abort();
    owners_end.abort();
    ibv_dereg_mr(own_);
  }

  void progress_until(const std::function<bool()>& done) {
    owner_.progress_until([&] {
      // The software NIC needs a processor too.
      if (node_.worker.progress() == 0) std::this_thread::sleep_for(20us);
      return done();
    });
  }

  /// Receives the owner's message, and tells how its device was told to read it. Unless it `releases` the message, it
  /// takes the read's completion itself.
  Name pull(bool releases) {
    std::optional<Name> name;
    std::uint64_t id = 0;
    Spy spy;
    spy.on_post = [&](const ibv_send_wr& work) {
      if (spy.poster != pair_ || work.opcode != IBV_WR_RDMA_READ) return;
      name = {work.wr.rdma.remote_addr, work.wr.rdma.rkey};
      id = work.wr_id;
    };
    receive_ = own_end.recv(1, memory_.bytes());
    progress_until([&] { return releases ? receive_.ready() : name.has_value(); });
    if (!releases) REQUIRE(completion(id) == IBV_WC_SUCCESS);
    return name.value();
  }

  /// Sends it the key, as a region with `keys_in_band` needs.
  Name take(const Key& key) {
    Key::Serialized bytes = key.serialize();
    const Operation<> send = owners_end.send(2, bytes);
    const Operation<Received> receive = own_end.recv(2, bytes);
    progress_until([&] { return send.ready() && receive.ready(); });
    const auto fields = std::bit_cast<detail::KeyFields>(Key::parse(bytes));
    return {fields.address, static_cast<std::uint32_t>(fields.secret)};
  }

  bool can(ibv_wr_opcode opcode, Name name, std::int64_t offset, std::size_t length) {
    ibv_sge segment{reinterpret_cast<std::uintptr_t>(own_->addr), static_cast<std::uint32_t>(length), own_->lkey};
    ibv_send_wr work{
        .wr_id = own_id, .sg_list = &segment, .num_sge = 1, .opcode = opcode, .send_flags = IBV_SEND_SIGNALED};
    work.wr.rdma = {name.address + offset, name.key};
    ibv_send_wr* rejected = nullptr;
    REQUIRE(ibv_post_send(pair_, &work, &rejected) == 0);
    const ibv_wc_status status = completion(own_id);
    if (status != IBV_WC_SUCCESS) CHECK(status == IBV_WC_REM_ACCESS_ERR);
    return status == IBV_WC_SUCCESS;
  }
  [[nodiscard]] MutableBytes bytes() const { return memory_.bytes(); }

  Endpoint own_end;
  Endpoint owners_end;

 private:
  static constexpr std::uint64_t own_id = UINT64_MAX;

  ibv_wc_status completion(std::uint64_t id) {
    ibv_wc entry{};
    owner_.progress_until([&] {
      std::this_thread::sleep_for(20us);
      return ibv_poll_cq(pair_->send_cq, 1, &entry) == 1 && entry.wr_id == id;
    });
    return entry.status;
  }

  Node& owner_;
  Pages memory_{2 * lent_size};
  Operation<Received> receive_;  // outlives the worker, whose completion we may have taken
  Node node_{{{"provider", "verbs"}, {"verbs.path", "generic"}}};
  ibv_qp* pair_ = nullptr;
  ibv_mr* own_ = nullptr;
};

/// What a peer tries once it has shown that it can read all that it was given.
enum class Try : std::uint8_t { before, after, wrong_right, too_late };
constexpr std::array tries{Try::before, Try::after, Try::wrong_right, Try::too_late};

bool succeeds(Trespasser& peer, Try what, ibv_wr_opcode allowed, Name name) {
  if (what == Try::too_late) return peer.can(allowed, name, 0, 1);
  CHECK(peer.can(allowed, name, 0, lent_size));
  if (what == Try::wrong_right)
    return peer.can(allowed == IBV_WR_RDMA_READ ? IBV_WR_RDMA_WRITE : IBV_WR_RDMA_READ, name, 0, 1);
  return peer.can(allowed, name, what == Try::before ? -1 : std::int64_t{lent_size}, 1);
}

struct Owner : Node {
  Owner() : Node({{"provider", "verbs"}}) {}
};

}  // namespace

TEST_CASE_FIXTURE(Owner, "a peer can read exactly the bytes of a send, and only until it ends") {
  const Memory allocated = context.allocate(2 * lent_size);
  const Pages ordinary(2 * lent_size);
  const Pages read_only(2 * lent_size);
  for (const MutableBytes whole : {allocated.bytes(), ordinary.bytes(), read_only.bytes()}) {
    const MutableBytes lent = whole.subspan(lent_offset, lent_size);
    fill(lent, 1);
    if (whole.data() == read_only.bytes().data()) read_only.make_read_only();
    for (const Try what : tries) {
      CAPTURE(static_cast<int>(what));
      Operation<> send;
      Trespasser peer(*this);
      // So that whatever is kept for this memory covers more than is lent.
      send = peer.owners_end.send(1, whole);
      peer.pull(true);
      CHECK(send.wait() == Code::ok);

      send = peer.owners_end.send(1, lent);
      const Name name = peer.pull(what == Try::too_late);
      CHECK(has_pattern(peer.bytes().first(lent_size), 1));
      if (what == Try::too_late) CHECK(send.wait() == Code::ok);
      CHECK_FALSE(succeeds(peer, what, IBV_WR_RDMA_READ, name));
      CHECK(has_pattern(lent, 1));
    }
  }
}

TEST_CASE_FIXTURE(Owner, "a peer can reach exactly the range of its key, and only until the revoke") {
  for (const bool in_band : {false, true}) {
    for (const Access access : {Access::read, Access::write}) {
      for (const Try what : tries) {
        CAPTURE(in_band);
        CAPTURE(static_cast<int>(what));
        Buffer memory(2 * lent_size);
        Region region = worker.expose(memory.bytes(), access, {.keys_in_band = in_band});
        Trespasser peer(*this);
        fill(peer.bytes(), 1);
        const Name name = peer.take(region.key_for(peer.owners_end, lent_offset, lent_size));
        if (what == Try::too_late) {
          const Operation<> revoke = region.revoke();
          peer.progress_until([&] { return revoke.ready(); });
        }
        CHECK_FALSE(succeeds(peer, what, access == Access::read ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE, name));
        const bool was_written = access == Access::write && what != Try::too_late;
        CHECK(memory.fault(1, lent_offset, was_written ? lent_size : 0) == "");
      }
    }
  }
}

TEST_CASE_FIXTURE(Owner, "a late put lands nowhere, however often the memory has been exposed again") {
  for (const bool in_band : {false, true}) {
    // A key's changing part has 8 bits.
    for (const int times : {1, 256}) {
      Buffer memory(64);
      const auto expose = [&] { return worker.expose(memory.bytes(), Access::write, {.keys_in_band = in_band}); };
      Region region = expose();
      Trespasser peer(*this);
      fill(peer.bytes(), 1);
      const Name name = peer.take(region.key_for(peer.owners_end));
      for (int again = 0; again < times; ++again) {
        if (again != 0) CHECK(region.close().wait() == Code::ok);
        region = expose();
        const auto fields = std::bit_cast<detail::KeyFields>(region.key_for(peer.owners_end));
        REQUIRE((fields.secret != name.key || fields.address != name.address));
      }
      CHECK_FALSE(peer.can(IBV_WR_RDMA_WRITE, name, 0, 64));
      CHECK(memory.is_blank());
    }
  }
}

TEST_CASE_FIXTURE(Owner, "no registration that outlasts its operation has a remote right") {
  const Pages ordinary(lent_size);
  Trespasser peer(*this);
  int remote = 0;
  Spy spy;
  spy.on_register = [&](unsigned access) {
    remote += (access & (IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE)) != 0 ? 1 : 0;
    return 0;
  };
  const Memory allocated = context.allocate(8 << 20);
  CHECK(remote == 0);
  const bool has_windows = std::ranges::count(peer.owners_end.info().details, Detail{"windows", "yes"}) != 0;
  for (const Bytes data : {allocated.bytes().first(lent_size), ordinary.bytes(), ordinary.bytes()}) {
    const Operation<> send = peer.owners_end.send(1, data);
    const Operation<Received> receive = peer.own_end.recv(1, peer.bytes());
    peer.progress_until([&] { return send.ready() && receive.ready(); });
    CHECK(std::exchange(remote, 0) == (has_windows ? 0 : 1));
  }
}

}  // namespace heddle::test
