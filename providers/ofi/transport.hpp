// What connected (msg.cpp) and connectionless (rdm.cpp) endpoints share: all but making and ending connections.
#pragma once

#include <sys/mman.h>

#include <unordered_map>
#include <vector>

#include "connection.hpp"
#include "domain.hpp"
#include "queues.hpp"

namespace heddle::ofi {

class Transport {
 public:
  Transport(const Transport&) = delete;
  Transport& operator=(const Transport&) = delete;
  virtual ~Transport() = default;

  const Domain& domain() const noexcept { return domain_; }
  void describe(heddle_capabilities& capabilities) const noexcept;

  // transport.cpp
  Connection& create_connection(const heddle_connection_params& params, heddle_address& address);
  void connect(Connection& connection, const heddle_address& peer);
  void disconnect(Connection& connection) noexcept;
  heddle_result write(Connection& connection, const heddle_work& work) noexcept;
  heddle_result read(Connection& connection, const heddle_work& work) noexcept;

  // packing.cpp
  heddle_result send(Connection& connection, const heddle_work& work) noexcept;

  // completion.cpp
  size_t poll(std::span<heddle_event> events) noexcept;
  bool arm() noexcept;
  virtual int wait_descriptor() const noexcept = 0;

 protected:
  static constexpr size_t batch_size = 32;

  Transport(Offer offer, const Settings& settings, size_t queue_size);

  // Our address for a connection on this side.
  virtual std::string name_for(bool dialler) = 0;
  // Leads to `establish` or `doom`, unless it throws.
  virtual void start(Connection& connection) = 0;
  // Leads to `release`.
  virtual void stop(Connection& connection) noexcept = 0;
  // Called before the completion queues are read.
  virtual void tend() noexcept = 0;
  virtual bool may_sleep() noexcept = 0;
  // A message without payload has come.
  virtual void greeted(Connection& /*connection*/) noexcept {}
  // A greeting, or the last work of a closing connection, has come back.
  virtual void drained(Connection& /*connection*/) noexcept = 0;

  Connection* find(const Envelope& envelope) noexcept;
  // Puts the next envelope in front of the data, and sends both. Returns what fi_send does.
  static ssize_t transmit(Connection& connection, const heddle_work& work, uint16_t packed, void* descriptor,
                          void* context) noexcept;
  // libfabric has answered a post with `result`. Dooms the connection, unless the post is worth trying again.
  heddle_result refuse(Connection& connection, Record::Role role, ssize_t result) noexcept;
  // libfabric has taken the record.
  void add_work(Record& record, Records& from, Connection& connection) noexcept;
  void establish(Connection& connection) noexcept;
  // Reports FAILED once the completions that are already queued have been seen.
  void doom(Connection& connection, const heddle_error& error) noexcept;
  void doom_all(const heddle_error& error) noexcept;
  // libfabric has let go of the connection: returns its remaining work, and reports RELEASED.
  void release(Connection& connection) noexcept;
  // Reads all that the completion queues hold now.
  void drain() noexcept;

  // receive.cpp
  void reserve_buffers(size_t idle);
  void post_receives(fid_ep* endpoint, Records& posted, size_t depth, Connection* connection);

  // Declared in the order of dependence. A derived class closes its endpoints before any of this goes.
  Domain domain_;
  Queues queues_;
  uint64_t flags_ = 0;  // HEDDLE_CAP_*
  size_t max_message_;
  size_t receive_slots_;
  size_t work_limit_ = SIZE_MAX;  // posted, over all connections
  size_t connection_work_limit_;
  uint64_t write_flags_ = FI_COMPLETION;

  struct Unmap {
    size_t length;
    void operator()(std::byte* memory) const noexcept { ::munmap(memory, length); }
  };
  struct Chunk {
    std::unique_ptr<std::byte, Unmap> memory;
    std::unique_ptr<Registration> registration;
  };
  std::vector<Chunk> chunks_;
  Records idle_buffers_;

  fid_ep* shared_receiver_ = nullptr;  // null where each connection has its own receive queue
  size_t shared_limit_ = 0;
  Records shared_receives_;

  std::unordered_map<uint32_t, std::unique_ptr<Connection>> connections_;  // by serial

 private:
  Card card_for(const Connection& connection);
  template <typename Call>
  heddle_result post(Connection& connection, const heddle_work& work, Record::Role role, Call call) noexcept;
  size_t claimed_slots() const noexcept { return connections_.size() + borrowed_slots_; }
  bool has_room(const Connection& connection) const noexcept;
  void require_free_slot() const;
  bool add_idle_work() noexcept;
  heddle_result send_alone(Connection& connection, const heddle_work& work) noexcept;

  void note_burst(Connection& connection) const noexcept;
  bool add_to_pack(Connection& connection, const heddle_work& work) noexcept;
  bool open_pack(Connection& connection) noexcept;
  heddle_result send_pack(Connection& connection) noexcept;
  void close_pack(Connection& connection) noexcept;
  void send_packs() noexcept;
  // Sends a pack that waits, or else returns its messages.
  void end_packing(Connection& connection) noexcept;
  void finish_packed(Record& pack, heddle_event_kind kind) noexcept;
  // Narrows the event of a pack that has come to its first message. False if the pack is malformed.
  static bool start_unpacking(Record& record) noexcept;
  static void unpack_next(Record& record) noexcept;

  size_t read_batch() noexcept;
  size_t read_from(fid_cq* queue) noexcept;
  void read_error(fid_cq* queue) noexcept;
  void finish(Record& record, heddle_event_kind kind) noexcept;
  void notify(Connection& connection, heddle_event_kind kind, Records& list) noexcept;
  void fail(Connection& connection, const heddle_error& error) noexcept;
  heddle_error transfer_error(Record::Role role, int code, int provider_code, const char* detail) const noexcept;
  void settle() noexcept;
  void take_back() noexcept;
  void forget(Connection& connection) noexcept;

  size_t shared_depth() const noexcept;
  void refill_shared() noexcept;
  void refill(Connection& connection) noexcept;
  Records& queue_of(Record& receive) noexcept;
  void receive(Record& record, size_t length) noexcept;
  void deliver(Record& record, Records& from) noexcept;
  void deliver_early(Connection& connection) noexcept;
  void drop_early(Connection& connection) noexcept;
  void detect_loss() noexcept;

  Records idle_work_;
  Records early_;      // messages that came ahead of their turn
  Records unsettled_;  // FAILED and RELEASED, waiting for `drain`
  Records ready_;
  Records lent_;
  std::vector<Connection*> packing_;  // those whose pack waits
  bool packs_ = false;
  uint64_t turn_ = 1;  // counts the calls of `poll` and `arm`
  size_t posted_work_ = 0;
  size_t borrowed_slots_ = 0;  // posted work beyond the first of each connection
  uint32_t last_serial_ = 0;
  uint64_t last_ticket_ = 0;
  size_t shared_depth_ = 0;
  MemoryShortage receive_shortage_;
  uint32_t job_;
  bool refused_ = false;  // by libfabric, since the last `arm`
};

std::unique_ptr<Transport> open_msg(Offer offer, const Settings& settings);
std::unique_ptr<Transport> open_rdm(Offer offer, const Settings& settings, const heddle_host& host);

}  // namespace heddle::ofi
