// Owns the parts of the data path, and hands each call and each completion to the part that it concerns. A derived
// class makes and ends connections: msg.cpp for connected endpoints, rdm.cpp for connectionless ones.
#pragma once

#include "completion_queues.hpp"
#include "packer.hpp"
#include "receiver.hpp"
#include "variants.hpp"

namespace heddle::ofi {

// Changes every few milliseconds, and costs no system call.
inline long coarse_tick() noexcept {
  timespec now{};
  ::clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
  return now.tv_nsec;
}

class Transport {
 public:
  virtual ~Transport() = default;

  const Domain& domain() const noexcept { return domain_; }
  const Limits& limits() const noexcept { return limits_; }

  Connection& create_connection(const heddle_connection_params& params, heddle_address& address);
  void connect(Connection& connection, const heddle_address& peer);
  void disconnect(Connection& connection) noexcept;

  heddle_result send(Connection& connection, const heddle_work& work) noexcept {
    return limits_.packs_sends ? packer_.send(connection, work) : sender_.send(connection, work);
  }
  // A write or a read, which must not overtake the open pack.
  template <auto post>
  heddle_result transfer(Connection& connection, const heddle_work& work) noexcept {
    const heddle_result flushed = packer_.flush(connection);
    return flushed == HEDDLE_OK ? (sender_.*post)(connection, work) : flushed;
  }

  size_t poll(std::span<heddle_event> events) noexcept;
  bool arm() noexcept;
  virtual int wait_descriptor() const noexcept = 0;

 protected:
  static constexpr size_t batch_size = 32;

  Transport(Offer offer, const Settings& settings) : domain_{std::move(offer)}, limits_{limits_of(domain_, settings)} {}

  // Our address for a connection on this side.
  virtual std::string name_for(bool dialler) = 0;
  // Leads to `Events::establish` or a failure, unless it throws.
  virtual void start_connecting(Connection& connection) = 0;
  // Leads to `Events::release`.
  virtual void start_closing(Connection& connection) noexcept = 0;
  // Called before the completion queues are read.
  virtual void progress_connections() noexcept = 0;
  virtual bool may_sleep() noexcept = 0;
  virtual void on_hello(Connection& /*connection*/) noexcept {}
  // Our hello, or the last work of a closing connection, has come back.
  virtual void on_work_done(Connection& connection) noexcept = 0;

  // Reads all that the completion queues hold now.
  void drain() noexcept;

  // Declared in the order of dependence. A derived class closes its endpoints before any of this goes.
  Domain domain_;
  Limits limits_;
  CompletionQueues queues_{domain_, limits_.completion_queue_size};
  BufferPool buffers_{domain_, limits_};
  ConnectionTable connections_;
  Events events_;
  Receiver receiver_{domain_, limits_, connections_, buffers_, events_};
  Sender sender_{domain_, limits_, connections_, buffers_, events_};

 private:
  ConnectionInfo local_info(bool dialler, Token token);
  void reclaim() noexcept;
  size_t read_batch() noexcept;
  size_t read_from(fid_cq* queue) noexcept;
  size_t read_error(fid_cq* queue, int code) noexcept;
  void complete(Record& work, heddle_event_kind kind) noexcept;
  void report_deferred() noexcept;

  Packer packer_{sender_, events_};
  uint32_t job_ = domain_.is("psm3") ? psm3::job_digest() : 0;
};

std::unique_ptr<Transport> open_msg(Offer offer, const Settings& settings);
std::unique_ptr<Transport> open_rdm(Offer offer, const Settings& settings, const heddle_host& host);

}  // namespace heddle::ofi
