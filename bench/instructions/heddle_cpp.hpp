// Heddle's links for bursts.hpp, through the C++ API.
#pragma once

#include <array>
#include <coroutine>

#include "bursts.hpp"
#include "heddle_pair.hpp"

namespace heddle::bench {

/// All but the posts and the server's handler.
class CppLink : public Ends {
 public:
  explicit CppLink(const Row& row) : size_(row.size), pair_(row) {
    row.is_registered() ? allocate(row) : use_heap(row);
    if (row.is_one_sided()) region_ = pair_.server.expose(server_memory, Access::read_write);
    for (std::size_t i = 0; i < row.burst(); ++i) {
      peers_[i] = pair_.to_server[i % row.peers()];
      if (row.is_one_sided()) keys_[i] = region_.key_for(pair_.to_client[i % row.peers()]);
    }
    pair_.client.set_handler(reply_handler, [this](Message reply) { note_reply(header_of<std::uint64_t>(reply)); });
  }
  // The end of a shared region waits by the clock.
  ~CppLink() { pair_.clock.reset(); }

  std::size_t progress_client() { return pair_.client.progress(); }
  std::size_t progress_server() { return pair_.server.progress(); }
  void pass_time() { HeldClock::step(); }

 protected:
  template <class Header>
  static Header header_of(const Message& message) {
    const std::optional header = message.header_as<Header>();
    require(header.has_value(), "a header has the wrong size");
    return *header;
  }

  [[nodiscard]] MutableBytes place_of(const RequestHeader& header) const {
    return {server_memory.data() + header.offset, size_};
  }

  void allocate(const Row& row) {
    const MemoryKind kind = row.on_mlx5 ? MemoryKind::host : MemoryKind::shared;
    client_allocation_ = pair_.client_context.allocate(row.memory_size());
    server_allocation_ = pair_.server_context.allocate(row.memory_size(), {.kind = kind});
    client_memory = client_allocation_.bytes();
    server_memory = server_allocation_.bytes();
  }

  std::size_t size_;
  Memory client_allocation_;
  Memory server_allocation_;
  Pair pair_;
  Region region_;
  std::array<Endpoint, most_peers> peers_;
  std::array<Key, most_peers> keys_;
};

/// Receives, gets and puts end in a callback, as does a send that has not ended at once.
template <bool HasTimeout>
class CallbackLink : public CppLink {
 public:
  explicit CallbackLink(const Row& row) : CppLink(row) {
    if (row.has("payload")) {
      pair_.server.set_handler(request_handler, [this](Message request) { serve_from_payload(request); });
    } else {
      pair_.server.set_handler(request_handler, [this](Message request) { serve(request); });
    }
  }

  void send(const Step& step) {
    end_send(post<SendOptions>(
        [&](const auto&... options) { return peers_[step.index].send(step.sent_tag, step.at_client, options...); }));
  }

  void recv(const Step& step) {
    post<Options>([&](const auto&... options) {
      return pair_.server.recv({step.wanted_tag, step.mask}, step.at_server, options...);
    }).then([this](const Status& status, const Received& got) { note_end(status.ok() && got.length == size_); });
  }

  void request(const Step& step) {
    end_send(post<SendOptions>([&](const auto&... options) {
      return peers_[step.index].send_active(request_handler, bytes_of(step.header), step.at_client, options...);
    }));
  }

  void get(const Step& step) {
    call_back(post<Options>([&](const auto&... options) {
      return peers_[step.index].get(step.at_client, keys_[step.index], step.header.offset, options...);
    }));
  }

  void put(const Step& step) {
    call_back(post<PutOptions>([&](const auto&... options) {
      return peers_[step.index].put(step.at_client, keys_[step.index], step.header.offset, options...);
    }));
  }

 private:
  template <class AnyOptions, class Post>
  static auto post(Post call) {
    if constexpr (HasTimeout) {
      return call(AnyOptions{.timeout = std::chrono::seconds(30)});
    } else {
      return call();
    }
  }

  void call_back(Operation<>&& operation) {
    operation.then([this](const Status& status) { note_end(status.ok()); });
  }

  void end_send(Operation<>&& send) { send.ready() ? note_end(send.status().ok()) : call_back(std::move(send)); }

  void serve(Message& request) {
    const auto header = header_of<RequestHeader>(request);
    require(request.receive_into(place_of(header)).status().ok(), "a payload was not taken at once");
    request.sender().send_active(reply_handler, bytes_of(header.id)).detach();
  }

  void serve_from_payload(const Message& request) {
    const auto header = header_of<RequestHeader>(request);
    const std::optional<Bytes> payload = request.payload();
    require(payload && payload->size() == size_, "a payload did not come with its header");
    std::memcpy(place_of(header).data(), payload->data(), payload->size());
    request.sender().send_active(reply_handler, bytes_of(header.id)).detach();
  }
};

/// A coroutine that loops for ever, and suspends between its jobs, so that no job allocates a frame.
class Task {
 public:
  struct promise_type {  // NOLINT(readability-identifier-naming): the language's name
    Task get_return_object() { return Task(std::coroutine_handle<promise_type>::from_promise(*this)); }
    std::suspend_always initial_suspend() noexcept { return {}; }
    std::suspend_always final_suspend() noexcept { return {}; }
    void return_void() {}
    void unhandled_exception() { fail("an awaited operation failed"); }
  };

  Task() = default;
  Task& operator=(Task&& other) noexcept {
    std::swap(handle_, other.handle_);
    return *this;
  }
  ~Task() {
    if (handle_) handle_.destroy();
  }

  void resume() const { handle_.resume(); }

 private:
  explicit Task(std::coroutine_handle<> handle) : handle_(handle) {}

  std::coroutine_handle<> handle_;
};

/// Every operation is awaited. Each step of a burst has a coroutine at the client, and one at the server.
class AwaitingLink : public CppLink {
 public:
  explicit AwaitingLink(const Row& row) : CppLink(row) {
    require(!row.has("standing") && !row.has("backlog"), "nothing may be left waiting in a row with await");
    for (std::size_t i = 0; i < row.burst(); ++i) {
      client_tasks_[i] = row.has("request") ? requests() : row.has("get") ? gets() : row.has("put") ? puts() : sends();
      server_tasks_[i] = row.has("request") ? serves() : receives();
    }
    pair_.server.set_handler(request_handler, [this](Message request) {
      request_ = &request;
      server_tasks_[served_++ % most_served].resume();
    });
  }

  void recv(const Step& step) { start(server_tasks_[step.index], step); }
  void send(const Step& step) { start(client_tasks_[step.index], step); }
  void request(const Step& step) { send(step); }
  void get(const Step& step) { send(step); }
  void put(const Step& step) { send(step); }

 private:
  static constexpr std::size_t most_served = 16;

  void start(const Task& task, const Step& step) {
    step_ = &step;
    task.resume();
  }

  Task sends() {
    for (;; co_await std::suspend_always()) {
      co_await peers_[step_->index].send(step_->sent_tag, step_->at_client);
      ++ended;
    }
  }

  Task receives() {
    for (;; co_await std::suspend_always()) {
      const Received got = co_await pair_.server.recv({step_->wanted_tag, step_->mask}, step_->at_server);
      note_end(got.length == size_);
    }
  }

  Task requests() {
    for (;; co_await std::suspend_always()) {
      co_await peers_[step_->index].send_active(request_handler, bytes_of(step_->header), step_->at_client);
      ++ended;
    }
  }

  Task serves() {
    for (;; co_await std::suspend_always()) {
      const auto header = header_of<RequestHeader>(*request_);
      Endpoint sender = request_->sender();
      co_await request_->receive_into(place_of(header));
      co_await sender.send_active(reply_handler, bytes_of(header.id));
    }
  }

  Task gets() {
    for (;; co_await std::suspend_always()) {
      co_await peers_[step_->index].get(step_->at_client, keys_[step_->index], step_->header.offset);
      ++ended;
    }
  }

  Task puts() {
    for (;; co_await std::suspend_always()) {
      co_await peers_[step_->index].put(step_->at_client, keys_[step_->index], step_->header.offset);
      ++ended;
    }
  }

  // The job of the coroutine that is being resumed, until it next suspends.
  const Step* step_ = nullptr;
  Message* request_ = nullptr;
  std::size_t served_ = 0;
  std::array<Task, most_peers> client_tasks_;
  std::array<Task, most_peers> server_tasks_;
};

}  // namespace heddle::bench
